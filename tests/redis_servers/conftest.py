import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.calls import TOOLS_FILE, gated, tool
from tests.support.fleet import Fleet
from tests.support.redis_faults import OwnRedis, free_port

CONFIG = {
    "agent_id": "my-agent",
    "tools": [tool("refund"), tool("block")],
    "security": gated(refund={"redact": ["card"], "to": "channel:slack:#pay"}, block={}),
    "audit": {"stderr": False},
}


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def valkey(need):
    in_venv = f"{sys.prefix}/valkey/bin/valkey-server"
    return need("valkey-server", in_venv, install="install Valkey, as .ci/run does")


@pytest.fixture(params=["real_redis", "valkey"])
def each_program(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def start_server(cleanup, tmp_path_factory, real_redis):
    """A durable server that also listens on `.port`, on loopback."""

    def start(*options, program=real_redis, port_option="--port"):
        port = free_port()
        listen = ("--bind", "127.0.0.1", port_option, str(port))
        server = OwnRedis(program, tmp_path_factory.mktemp("r"), *listen, *map(str, options))
        server.port, server.program = port, program
        return cleanup.enter_context(server)

    return start


@pytest.fixture
def start_fleet(cleanup, tmp_path, slow):
    def start(url):
        return cleanup.enter_context(Fleet(tmp_path, url, CONFIG, TOOLS_FILE)).start(1, 1)

    return start


@pytest.fixture(scope="session")
def certificates(tmp_path_factory, need):
    """`ours.crt` is for 127.0.0.1 and `other.crt` is not. Each is its own authority."""
    openssl, folder = (
        need("openssl", install="apt-get install openssl"),
        tmp_path_factory.mktemp("tls"),
    )
    for name, subject in (("ours", "IP:127.0.0.1"), ("other", "DNS:other.example")):
        request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
        request += f"-subj /CN={name} -addext subjectAltName={subject} "
        request += f"-keyout {name}.key -out {name}.crt"
        subprocess.run([openssl, *request.split()], cwd=folder, check=True, capture_output=True)
    return folder
