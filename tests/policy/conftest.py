import json
import textwrap
from dataclasses import dataclass, field

import pytest

from forge_shared.config.load import load_settings
from forge_worker.policy.assembly import build_pipeline
from forge_worker.policy.pipeline import Pipeline
from forge_worker.tools.registry import load_tools

TOOLS = '''
from pathlib import Path

def refund(amount: float, note: str = "", card: str = "") -> str:
    """Refund an order."""
    Path(__file__).with_name("ran").touch()
    return "done"
'''
PEOPLE = [{"token": n * 16, "identity": {"email": f"{n}@corp.com"}} for n in ("bo", "cy")]
HOOK_IMPORTS = "import asyncio\nfrom datetime import timedelta\nfrom forge_worker.hooks import *\n"


@dataclass
class Policy:
    pipeline: Pipeline
    events: list = field(default_factory=list)

    async def evaluate(self, subject):
        return await self.pipeline.evaluate(subject, self.events.append)

    async def recheck(self, subject):
        return await self.pipeline.recheck(subject, self.events.append)

    @property
    def audited(self):
        return [(event.event, event.fields) for event in self.events]


@pytest.fixture
def write_project(tmp_path_factory):
    """Writes forge.yaml, a `refund` tool and hooks.py; gives the config's path."""

    def write(source="", *, rules=None, **security):
        root = tmp_path_factory.mktemp("agent")
        if rules:
            security["defer"] = {"enabled": True, "tools": rules, **security.get("defer", {})}
        if source:
            security.setdefault("hooks", ["hooks:hook"])
        config = {
            "agent_id": "shop",
            "version": "1.0.0",
            "tools": [{"name": "refund", "python": "tools:refund"}],
            "auth": {"providers": [{"type": "static_token", "settings": s} for s in PEOPLE]},
            "security": security,
        }
        (root / "tools.py").write_text(TOOLS)
        (root / "hooks.py").write_text(HOOK_IMPORTS + textwrap.dedent(source))
        (root / "forge.yaml").write_text(json.dumps(config))
        return root / "forge.yaml"

    return write


@pytest.fixture
async def policy_for(write_project):
    built = []

    def build(source="", *, env=None, **security):
        settings = load_settings(write_project(source, **security), env or {})
        built.append(build_pipeline(settings, load_tools(settings)))
        return Policy(built[-1])

    yield build
    for pipeline in built:
        await pipeline.close()
