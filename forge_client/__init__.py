"""Put your own agent's tools behind Forge's policy, approvers and audit. It needs only httpx2."""

from forge_client.client import Forge
from forge_client.outcomes import Approval, Denied, ForgeError

__all__ = ["Approval", "Denied", "Forge", "ForgeError"]
