"""An adapter's settings from Go Forge's `<name>-config.yaml`, where there is one."""

from forge_shared.config.files import read_yaml
from forge_shared.config.settings import ConfigError, Settings


def go_settings(settings: Settings, adapter: str) -> dict[str, str]:
    """Its `settings` block, in which `<key>_env` names the variable that holds `<key>`."""
    path = settings.root / f"{adapter}-config.yaml"
    if not path.exists():
        return {}
    content = read_yaml(path)
    block = content.get("settings") or {}
    if content.get("adapter") != adapter or not isinstance(block, dict):
        raise ConfigError(f"{path.name}: expected `adapter: {adapter}` and a `settings` block")
    values = {
        str(key): ",".join(map(str, value)) if isinstance(value, list) else str(value).strip()
        for key, value in block.items()
        if value is not None
    }
    return values | {
        key.removesuffix("_env"): settings.env.get(variable, "").strip()
        for key, variable in values.items()
        if key.endswith("_env")
    }
