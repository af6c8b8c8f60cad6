"""Streams a refund with the official 0.3 client over each binding, and prints what it sees."""

import asyncio
import json
import sys
import uuid

import httpx
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import DataPart, Message, Part, Role, TaskQueryParams


async def stream(url, http, binding):
    card = await A2ACardResolver(http, url).get_agent_card()
    config = ClientConfig(httpx_client=http, supported_transports=[binding])
    client = ClientFactory(config).create(card)
    part = Part(DataPart(data={"tool": "refund", "args": {"amount": 3}}))
    message = Message(message_id=uuid.uuid4().hex, role=Role.user, parts=[part])
    async for task, _ in client.send_message(message):
        print(json.dumps([binding, task.context_id, task.status.state.value]), flush=True)
    task = await client.get_task(TaskQueryParams(id=task.id))
    print(json.dumps([binding, task.context_id, task.artifacts[0].parts[0].root.text]), flush=True)


async def main(url, token):
    headers = {"Authorization": f"Bearer {token}"}
    async with httpx.AsyncClient(headers=headers, timeout=30, trust_env=False) as http:
        for binding in ("JSONRPC", "HTTP+JSON"):
            await stream(url, http, binding)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
