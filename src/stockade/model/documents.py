"""Requests and results as JSON carries them: text, or base64 where bytes matter."""

from binascii import b2a_base64
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from stockade.model.request import Content, Request, RunOptions
from stockade.model.result import Result, Verdict

Encoding = Literal["text", "base64"]


class Base64(Struct, frozen=True, forbid_unknown_fields=True):
    """Bytes, in place of text."""

    base64: bytes


class RequestDocument(RunOptions, frozen=True, kw_only=True):
    """One program to run."""

    language: str
    code: str | Base64
    stdin: str | Base64 | None = None
    files: dict[str, str | Base64] | None = None
    output_encoding: Encoding = "text"

    def to_request(self) -> Request:
        fields = asdict(self)
        del fields["output_encoding"]
        fields["code"] = _content(self.code)
        fields["stdin"] = _content(self.stdin or "")
        fields["files"] = {path: _content(content) for path, content in (self.files or {}).items()}
        return Request(**fields)


class ResultDocument(Verdict, frozen=True, kw_only=True):
    """The verdict on a run, and its output. As text, a byte that is not UTF-8 becomes U+FFFD."""

    stdout: str
    stderr: str
    output_encoding: Encoding

    @classmethod
    def of(cls, result: Result, encoding: Encoding = "text") -> "ResultDocument":
        fields = asdict(result)
        stdout, stderr = _text(fields.pop("stdout_bytes"), encoding), _text(fields.pop("stderr_bytes"), encoding)
        return cls(**fields, stdout=stdout, stderr=stderr, output_encoding=encoding)


def _content(content: str | Base64) -> Content:
    return content.base64 if isinstance(content, Base64) else content


def _text(data: bytes, encoding: Encoding) -> str:
    return (b2a_base64(data, newline=False) if encoding == "base64" else data).decode(errors="replace")
