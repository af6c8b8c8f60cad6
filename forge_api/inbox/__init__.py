"""The web inbox."""

from forge_api.feature import Feature
from forge_api.node import Node


def feature(node: Node) -> Feature:
    return Feature()
