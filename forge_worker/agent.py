"""What a worker runs tasks with: its settings, tools, policy and model."""

from collections.abc import Mapping
from dataclasses import dataclass

from forge_shared.config.settings import Settings
from forge_worker.models.base import Model
from forge_worker.models.chain import build_model
from forge_worker.policy.assembly import build_pipeline
from forge_worker.policy.pipeline import Pipeline
from forge_worker.tools.base import Tool, ToolSpec
from forge_worker.tools.external import ExternalTool
from forge_worker.tools.registry import load_tools


@dataclass(frozen=True)
class Agent:
    settings: Settings
    tools: Mapping[str, Tool]
    pipeline: Pipeline
    model: Model | None

    @classmethod
    def load(cls, settings: Settings) -> "Agent":
        tools = load_tools(settings)
        return cls(settings, tools, build_pipeline(settings, tools), build_model(settings))

    @property
    def system_prompt(self) -> str:
        config = self.settings.config
        return config.system_prompt or f"You are {config.agent_id}, an AI agent."

    @property
    def runnable_specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self.tools.values() if not isinstance(tool, ExternalTool)]

    async def reach(self, tool_name: str) -> None:
        """Make sure that a tool which lives on another server is in `tools` if it can be."""

    async def close(self) -> None:
        await self.pipeline.close()
        if self.model:
            await self.model.close()
