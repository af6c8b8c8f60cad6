"""The environment that tools see: the user's own variables, and none of Forge's secrets."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from forge_shared.config.settings import ConfigError, Settings


def workspace_of(settings: Settings) -> Path:
    return settings.root / settings.config.workspace


def prepare_process(settings: Settings) -> None:
    """Set up a worker's process, once, before it loads the user's code."""
    _apply(_changes(settings))
    try:
        workspace_of(settings).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(
            f"workspace: cannot create {workspace_of(settings)} ({error.strerror}); "
            "name a folder that the worker may write to"
        ) from error


@contextmanager
def user_environment(settings: Settings) -> Iterator[None]:
    """For the length of the block, `os.environ` is as `prepare_process` would leave it."""
    changes = _changes(settings)
    earlier = {name: os.environ.get(name) for name in changes}
    try:
        _apply(changes)
        yield
    finally:
        _apply(earlier)


def _changes(settings: Settings) -> dict[str, str | None]:
    missing = {name: value for name, value in settings.env.items() if name not in os.environ}
    return {**missing, **dict.fromkeys(settings.secret_names)}


def _apply(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
            continue
        try:
            os.environ[name] = value
        except UnicodeEncodeError:
            raise ConfigError(
                f".env: {name} has a character that this locale lacks; set PYTHONUTF8=1"
            ) from None
