import pytest

from tests.support.mcp_server import LocalMcpServer
from tests.support.oauth_provider import LocalOAuthProvider


@pytest.fixture(scope="module")
def provider():
    with LocalOAuthProvider() as started:
        yield started


@pytest.fixture(scope="module")
def upstream(provider):
    with LocalMcpServer(provider.access, issuer=provider.issuer) as server:
        yield server
