"""Objects that forge.yaml names as `module:name`."""

import importlib
import sys
from functools import reduce
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from forge_shared.config.settings import ConfigError


def import_object(path: str, root: Path) -> object:
    """Import from the folder `root`, or else from the installed packages."""
    module_name, _, name = (part.strip() for part in path.partition(":"))
    if not all(part.isidentifier() for part in f"{module_name}.{name}".split(".")):
        raise ConfigError(f'"{path}" is not an import path; write module:name, as in tools:refund')
    try:
        module = _importer.load(module_name, root)
    except (Exception, SystemExit) as error:
        raise ConfigError(f'cannot import "{path}": {_cause(error, module_name, root)}') from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise ConfigError(
            f'cannot import "{path}": module "{module_name}" defines no "{name}"'
        ) from None


def _cause(error: BaseException, module_name: str, root: Path) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
        file = module_name.replace(".", "/") + ".py"
        return f"there is no {file} in {root}, and no such module is installed"
    return f"{type(error).__name__}: {error}"


class _FolderImporter:
    """Keeps one folder importable at a time, since most folders call their module `tools`."""

    def __init__(self) -> None:
        self._root: Path | None = None
        self._added_to_path = False
        self._own_modules: set[str] = set()

    def load(self, module_name: str, root: Path) -> ModuleType:
        if root != self._root:
            self._move_to(root)
        importlib.invalidate_caches()
        known = set(sys.modules)
        # Checking a config must leave no __pycache__ beside it.
        dont_write, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            _load_from_folder(module_name.partition(".")[0], root)
            return importlib.import_module(module_name)
        finally:
            sys.dont_write_bytecode = dont_write
            self._own_modules.update(
                name for name in set(sys.modules) - known if _lies_in(sys.modules[name], root)
            )

    def _move_to(self, root: Path) -> None:
        for name in list(sys.modules):
            if name.partition(".")[0] in self._own_modules:
                del sys.modules[name]
        self._own_modules.clear()
        if self._added_to_path and str(self._root) in sys.path:
            sys.path.remove(str(self._root))
        self._root, self._added_to_path = root, str(root) not in sys.path
        if self._added_to_path:
            # Last, so that a stray file there cannot replace a library that Forge imports later.
            sys.path.append(str(root))


def _load_from_folder(name: str, root: Path) -> None:
    """Load the folder's own top-level module, if it has one, ahead of an installed namesake."""
    spec = PathFinder.find_spec(name, [str(root)])
    if spec is None or spec.loader is None:
        return
    loaded = sys.modules.get(name)
    if loaded and _lies_in(loaded, root):
        return
    if loaded or name in sys.stdlib_module_names:
        raise ImportError(f'the module name "{name}" is already taken; rename {spec.origin}')
    sys.modules[name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)
        raise


def _lies_in(module: ModuleType, folder: Path) -> bool:
    spec = getattr(module, "__spec__", None)
    if spec is None or "." in spec.name:
        return False
    places = spec.submodule_search_locations or [spec.origin]
    return any(place and Path(place).parent.resolve() == folder.resolve() for place in places)


_importer = _FolderImporter()
