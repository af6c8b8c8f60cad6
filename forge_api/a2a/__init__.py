"""Standard A2A, at /a2a."""

from forge_api.feature import Feature
from forge_api.node import Node


def feature(node: Node) -> Feature:
    return Feature()
