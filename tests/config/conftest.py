import pytest

from forge_shared.config.load import load_settings
from forge_shared.config.settings import ConfigError

HEAD = "agent_id: demo\nversion: 0.1.0\n"


@pytest.fixture
def load(tmp_path):
    """Load YAML text, put under an agent id and a version, with only the given variables set."""

    def run(text="", *, head=HEAD, **env):
        path = tmp_path / "forge.yaml"
        path.write_text(head + text)
        return load_settings(path, env)

    return run


@pytest.fixture
def problems(load):
    def run(*args, **kwargs):
        with pytest.raises(ConfigError) as caught:
            load(*args, **kwargs)
        return caught.value.problems

    return run
