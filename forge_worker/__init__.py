"""The worker: the step machine, policy, models and tools."""

from forge_worker.tools.base import ToolContext, ToolError

__all__ = ["ToolContext", "ToolError"]
