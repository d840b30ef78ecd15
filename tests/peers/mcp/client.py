"""Calls Errand with the official Python SDK. Usage: client.py URL KEY MODE"""

import sys

import anyio
import httpx2
from mcp.client import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url: str, key: str, mode: str) -> None:
    progress = []

    async def note(_done, _total, message):
        progress.append(message)

    async with httpx2.AsyncClient(headers={"authorization": f"Bearer {key}"}, timeout=60) as http:
        async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
            assert "start_session" in [tool.name for tool in (await client.list_tools()).tools]
            asked = (await client.call_tool("start_session", {"prompt": "Ask."}, progress_callback=note)).structured_content
            assert asked["sessionId"] in progress[0] and progress[-1].startswith("elicit_user_input"), progress
            done = await client.call_tool("send_message", {"sessionId": asked["sessionId"], "text": "That one."})
            print(client.protocol_version, asked["status"], done.structured_content["reply"])


anyio.run(main, *sys.argv[1:])
