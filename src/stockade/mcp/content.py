"""Results and files as a model reads them."""

import base64

from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent

from stockade.model.result import File, Result
from stockade.model.session import CallResult

MOST_CHARACTERS = 16_000
_MOST_IMAGES = 8
_MOST_IMAGE_BYTES = 3_500_000
_MOST_FILES = 16
# By their first bytes, since a program can give any file any name.
_IMAGES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


def of_text(text: str, is_error: bool = False) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=is_error)


def of_result(result: Result) -> CallToolResult:
    lines = [f"{result.status}: {result.reason}" if result.reason else str(result.status)]
    if result.compile and (words := result.compile.stdout + result.compile.stderr):
        lines.append(_section("compiler", words, False))
    if result.stdout_bytes:
        lines.append(_section("stdout", result.stdout, result.stdout_truncated))
    if result.stderr_bytes:
        lines.append(_section("stderr", result.stderr, result.stderr_truncated))
    if isinstance(result, CallResult) and result.value is not None:
        lines.append(_section("value", result.value, result.value_truncated))
    images: list[ContentBlock] = []
    for file in result.files[:_MOST_FILES]:
        if len(images) < _MOST_IMAGES and (image := _image(file.content)):
            images.append(image)
            lines.append(f"[image: {file.path}]")
        else:
            lines.append(_file_section(file, MOST_CHARACTERS // min(len(result.files), _MOST_FILES)))
    if result.files_truncated or len(result.files) > _MOST_FILES:
        lines.append("[more files were left out]")
    return CallToolResult(content=[TextContent(type="text", text="\n".join(lines)), *images], is_error=not result.ok)


def of_file(content: bytes, offset: int) -> CallToolResult:
    if image := _image(content):
        return CallToolResult(content=[image])
    if b"\0" in content:
        return of_text(f"[{len(content)} bytes that are neither text nor a small image. Examine them with code]")
    text, end = content.decode("utf-8-sig", errors="replace"), offset + MOST_CHARACTERS
    note = f"\n[shortened: the file has {len(text)} characters. Go on with offset={end}]" if len(text) > end else ""
    return of_text(text[offset:end] + note)


def _file_section(file: File, most: int) -> str:
    if b"\0" in file.content:
        return f"[not shown: {file.path}, {len(file.content)} bytes]"
    return _section(f"file {file.path}", file.content.decode(errors="replace"), False, most)


def _section(title: str, text: str, truncated: bool, most: int = MOST_CHARACTERS) -> str:
    """The end is kept with the start, because that is where an error is."""
    if len(text) > most:
        half = most // 2
        text = f"{text[:half]}\n[shortened: {len(text) - 2 * half} characters left out here]\n{text[-half:]}"
    note = "\n[shortened: what followed was past the output limit]" if truncated else ""
    return f"--- {title} ---\n" + text.removesuffix("\n") + note


def _image(content: bytes) -> ImageContent | None:
    kind = next((kind for start, kind in _IMAGES.items() if content.startswith(start)), None)
    if not kind or len(content) > _MOST_IMAGE_BYTES:
        return None
    return ImageContent(type="image", data=base64.b64encode(content).decode(), mime_type=kind)
