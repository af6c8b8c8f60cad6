"""Real API nodes and workers, each in its own process."""

import json
import os
import secrets
from contextlib import asynccontextmanager

import httpx2

from forge_cli.local.fleet import LocalFleet
from forge_shared.net.http import authorities
from forge_shared.store.redis.connection import Connection


class Fleet(LocalFleet):
    """Writes forge.yaml and `files` into `folder`; `start()` then runs them.

    `agent_id` and `version` are filled in if the config has none. Dead members keep their
    place in `apis` and `workers`, so an index always means the same process.
    """

    def __init__(self, folder, redis_url, config, files=None, env=None, api_args=()):
        trust = {name: value for name, value in os.environ.items() if name == "SSL_CERT_DIR"}
        super().__init__(folder, redis_url, trust | (env or {}), api_args)
        self.config = {"agent_id": f"test-{secrets.token_hex(4)}", "version": "0.1.0", **config}
        for name, text in {"forge.yaml": json.dumps(self.config), **(files or {})}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def __exit__(self, *exception):
        super().__exit__(*exception)
        # Always, because a fixture is not told that its test failed. pytest shows them only then.
        for member in self.members:
            print(f"----- {member.name} (pid {member.pid}) -----\n{member.log()[-8000:]}")

    @asynccontextmanager
    async def store(self):
        """A connection to the fleet's own keys in Redis."""
        connection = Connection(self.redis_url, self.config["agent_id"])
        try:
            yield connection
        finally:
            await connection.close()

    def client(self, index=0, token=None):
        """A client for one API node: the operator's, or `token`'s; "" sends no token."""
        token = self.token if token is None else token
        return httpx2.AsyncClient(
            base_url=self.apis[index].url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=60,
            trust_env=False,
            verify=authorities(),
        )
