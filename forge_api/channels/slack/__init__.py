"""Slack, over Socket Mode, so that no port of Forge's has to be reachable."""

from forge_api.channels.channel import Channel
from forge_api.channels.slack.checks import check
from forge_api.channels.slack.posting import SlackChannel
from forge_api.node import Node

__all__ = ["check", "open_channel"]


def open_channel(node: Node) -> Channel:
    return SlackChannel(node)
