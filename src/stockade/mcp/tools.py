"""The tools. Their docstrings and descriptions are what the model is told."""

import functools
import inspect
import math
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Protocol

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, ToolAnnotations
from pydantic import Field

import stockade
from stockade.mcp import content
from stockade.model.errors import StockadeError
from stockade.model.language import LanguageInfo
from stockade.model.limits import Limits
from stockade.model.request import Request
from stockade.model.result import Result
from stockade.model.session import AsyncSession, session_request

Tool = Callable[..., Awaitable[CallToolResult]]
Timeout = Annotated[float | None, Field(gt=0, le=1e6, description="Seconds of wall time, if not the server's default")]
Path = Annotated[str, Field(description="A path in the session's working folder, /workspace")]

_INSTRUCTIONS = (
    "Runs code in a sandbox with no network, where packages cannot be installed. Use run_code for a whole program, and "
    "a session to keep variables and files between steps. The operator's data, if there is any, is read-only in /data."
)


class Desk(Protocol):
    """What the tools work on, for one caller."""

    async def run(self, request: Request, /) -> Result: ...

    async def languages(self) -> list[LanguageInfo]: ...

    async def open_session(self, request: Request, /) -> AsyncSession: ...

    def find_session(self, session_id: str, /) -> AsyncSession: ...


def build_server(desk_of: Callable[[Context[Any, Any]], Desk]) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer(
        "Stockade", instructions=_INSTRUCTIONS, version=stockade.__version__, log_level="WARNING"
    )

    def tool(read_only: bool = False) -> Callable[[Tool], None]:
        hints = ToolAnnotations(read_only_hint=read_only, destructive_hint=False, open_world_hint=False)
        return lambda work: server.add_tool(
            _explaining(work), description=inspect.getdoc(work), annotations=hints, structured_output=False
        )

    @tool()
    async def run_code(
        context: Context[Any, Any],
        code: str,
        language: str = "python",
        stdin: str = "",
        files: Annotated[dict[str, str] | None, Field(description="Text files to put beside it, by path")] = None,
        collect: Annotated[list[str] | None, Field(description="Globs of the files to return afterwards")] = None,
        timeout_s: Timeout = None,
    ) -> CallToolResult:
        """Run a whole program in a fresh sandbox, and return its output. Nothing is kept afterwards.

        Print what you want to see. Figures from matplotlib's plt.show() come back as images.
        """
        request = Request(
            code, language, stdin, {**(files or {})}, collect=collect, preset="interactive", limits=_limits(timeout_s)
        )
        return content.of_result(await desk_of(context).run(request))

    @tool()
    async def start_session(context: Context[Any, Any], language: str = "python") -> CallToolResult:
        """Start a sandbox for python, javascript or bash that keeps its variables and files, and return its id."""
        return content.of_text((await desk_of(context).open_session(session_request(language))).id)

    @tool()
    async def run_in_session(
        context: Context[Any, Any], session_id: str, code: str, timeout_s: Timeout = None
    ) -> CallToolResult:
        """Run code in a session, as in a notebook's cell. Returns the output, the last expression's value and figures.

        An error or a timeout keeps the session's state, unless the answer says that the session has ended.
        """
        session = desk_of(context).find_session(session_id)
        return content.of_result(await session.execute(code, limits=_limits(timeout_s)))

    @tool()
    async def write_file(context: Context[Any, Any], session_id: str, path: Path, text: str) -> CallToolResult:
        """Create or replace a text file in a session."""
        await desk_of(context).find_session(session_id).upload(_relative(path), text)
        return content.of_text(f"Wrote {len(text)} characters.")

    @tool(read_only=True)
    async def read_file(
        context: Context[Any, Any],
        session_id: str,
        path: Path,
        offset: Annotated[int, Field(ge=0, description="The character to start from")] = 0,
    ) -> CallToolResult:
        """Read a text file or an image from a session."""
        return content.of_file(await desk_of(context).find_session(session_id).download(_relative(path)), offset)

    @tool(read_only=True)
    async def list_files(context: Context[Any, Any], session_id: str) -> CallToolResult:
        """List the files of a session's working folder, with their sizes."""
        listing = await desk_of(context).find_session(session_id).files()
        text = "\n".join(f"{file.path} ({file.size_bytes} bytes)" for file in listing.files) or "There are no files."
        cut = listing.truncated or len(text) > content.MOST_CHARACTERS
        return content.of_text(text[: content.MOST_CHARACTERS] + "\n[shortened: there are more files]" * cut)

    @tool()
    async def end_session(context: Context[Any, Any], session_id: str) -> CallToolResult:
        """End a session, and discard its variables and files."""
        await desk_of(context).find_session(session_id).close()
        return content.of_text("The session has ended.")

    @tool(read_only=True)
    async def list_languages(context: Context[Any, Any]) -> CallToolResult:
        """List the languages that can run here, with their versions."""
        found = await desk_of(context).languages()
        return content.of_text("\n".join(f"{each.name} {each.version}" for each in found if each.available))

    return server


def _explaining(work: Tool) -> Tool:
    """The SDK would hide the cause, which the model needs in order to do better."""

    @functools.wraps(work)
    async def explained(**arguments: Any) -> CallToolResult:
        try:
            return await work(**arguments)
        except StockadeError as error:
            return content.of_text(str(error), is_error=True)

    return explained


def _limits(timeout_s: float | None) -> Limits | None:
    return Limits(wall_time_ms=math.ceil(timeout_s * 1000)) if timeout_s else None


def _relative(path: str) -> str:
    return path.removeprefix("/workspace/").removeprefix("./")
