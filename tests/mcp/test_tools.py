"""Through the SDK's own client, over both transports."""

import asyncio
import base64
import contextlib
import os
import subprocess
import sys

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.deployment import Deployment, bearer
from tests.serving import STOCKADE
from tests.waiting import wait_until

PNG = b"\x89PNG\r\n\x1a\n\0picture"


@contextlib.asynccontextmanager
async def over_http(server, key=None, **options):
    async with (
        httpx2.AsyncClient(headers=bearer(key) if key else {}, trust_env=False, timeout=120) as http,
        Client(streamable_http_client(f"{server.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


def over_stdio(*flags):
    return Client(StdioServerParameters(command=STOCKADE[0], args=[*STOCKADE[1:], "mcp", *flags], env=dict(os.environ)))


async def text(client, tool, is_error=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == is_error, result.content
    return result.content[0].text


async def use_every_tool(client):
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert len(tools) == 8 and all(tool.description for tool in tools.values())
    assert tools["run_code"].input_schema["required"] == ["code"]
    assert await text(client, "run_code", code="cat - f", language="bash", stdin="4", files={"f": "5"}) == (
        "SUCCESS\n--- stdout ---\n45"
    )
    assert "ZeroDivisionError" in await text(client, "run_code", True, code="1 / 0")
    assert "cobol" in await text(client, "run_code", True, code="", language="cobol")
    assert "TIMEOUT" in await text(client, "run_code", True, code="while True: pass", timeout_s=0.1)
    long = await text(client, "run_code", code="print('first', 'x' * 100_000, 'last')")
    assert len(long) < 17_000 and all(word in long for word in ("first", "[shortened: 84012 characters", "last"))

    own = {"session_id": await text(client, "start_session")}
    await text(client, "write_file", path="/workspace/n.txt", text="44", **own)
    await text(client, "run_in_session", code="n = int(open('n.txt').read())", **own)
    assert await text(client, "run_in_session", code="n + 1", **own) == "SUCCESS\n--- value ---\n45"
    draw = f"class Image:\n def _repr_png_(self): return {PNG!r}\nImage()"
    figure = (await client.call_tool("run_in_session", {"code": draw, **own})).content[1]
    assert (figure.mime_type, base64.b64decode(figure.data)) == ("image/png", PNG)
    assert (await client.call_tool("read_file", {"path": "figure-1.png", **own})).content == [figure]
    await text(client, "write_file", path="long.png", text="a" * 16_000 + "end", **own)
    assert "offset=16000" in await text(client, "read_file", path="long.png", **own)
    assert await text(client, "read_file", path="long.png", offset=16_000, **own) == "end"
    assert "n.txt (2 bytes)" in await text(client, "list_files", **own)
    assert "relative" in await text(client, "read_file", True, path="/etc/passwd", **own)
    await text(client, "end_session", **own)
    assert "no session" in await text(client, "run_in_session", True, code="n", **own)
    assert "python 3." in await text(client, "list_languages")


@pytest.mark.parametrize("transport", ["stdio", "stdio to a server", "http", "http with a handshake"])
def test_every_tool(server, transport):
    async def use():
        async with {
            "stdio": over_stdio,
            "stdio to a server": lambda: over_stdio("--url", server.url),
            "http": lambda: over_http(server),
            "http with a handshake": lambda: over_http(server, mode="legacy"),
        }[transport]() as client:
            await use_every_tool(client)

    asyncio.run(use())


def test_keys_tenants_and_audit_apply(tmp_path):
    site = Deployment(tmp_path)
    ann, bob = site.key("ann"), site.key("bob")

    async def use(server):
        async with over_http(server, ann) as hers, over_http(server, bob) as his:
            session_id = await text(hers, "start_session")
            assert "no session" in await text(his, "run_in_session", True, session_id=session_id, code="1")
            await text(hers, "run_in_session", session_id=session_id, code="1")
            await text(his, "run_code", code="1")

    with site.serve() as server:
        assert server.http.post("/mcp", json={}).status_code == 401
        foreign = bearer(ann) | {"Origin": "https://other.example"}
        assert server.http.post("/mcp", json={}, headers=foreign).status_code == 403
        asyncio.run(use(server))
        rows = wait_until(lambda: len(found := site.audit()) == 2 and found)
    assert {(row["tenant_id"], row["limits"]["memory_bytes"]) for row in rows} == {("ann", 2**30), ("bob", 2**30)}


def test_the_service_starts_without_the_sdk():
    code = "import stockade.service.server, sys; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
