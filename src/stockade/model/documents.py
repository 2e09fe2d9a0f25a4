"""Requests and results as JSON carries them: text, or base64 where bytes matter."""

from binascii import a2b_base64, b2a_base64
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import asdict

from stockade.model.job import Job, JobStatus
from stockade.model.request import Content, Label, Request, RunOptions
from stockade.model.result import Result, Verdict

Encoding = Literal["text", "base64"]
MAX_BATCH = 10_000


class Base64(Struct, frozen=True, forbid_unknown_fields=True):
    """Bytes, in place of text."""

    base64: bytes


class RequestDocument(RunOptions, frozen=True, kw_only=True):
    """One program to run."""

    language: str
    code: str | Base64
    stdin: str | Base64 | None = None
    files: dict[str, str | Base64] | None = None
    partner: "RequestDocument | None" = None
    output_encoding: Encoding = "text"

    @classmethod
    def of(cls, request: Request, **more: Any) -> Self:
        """It asks for the output as base64, so that every byte comes back."""
        fields = asdict(request)
        fields["code"] = carried(request.code)
        fields["stdin"] = carried(request.stdin) if request.stdin else None
        fields["files"] = request.files and {path: carried(content) for path, content in request.files.items()}
        fields["partner"] = request.partner and RequestDocument.of(request.partner)
        return cls(**fields, output_encoding="base64", **more)

    def to_request(self) -> Request:
        fields = {name: getattr(self, name) for name in Request.__struct_fields__}
        fields["code"] = content_of(self.code)
        fields["stdin"] = content_of(self.stdin or "")
        fields["files"] = {path: content_of(content) for path, content in (self.files or {}).items()}
        fields["partner"] = self.partner and self.partner.to_request()
        return Request(**fields)


class ResultDocument(Verdict, frozen=True, kw_only=True):
    """The verdict on a run, and its output. As text, a byte that is not UTF-8 becomes U+FFFD."""

    stdout: str
    stderr: str
    output_encoding: Encoding
    partner: "ResultDocument | None" = None

    @classmethod
    def of(cls, result: Result, encoding: Encoding = "text") -> Self:
        fields = asdict(result)
        stdout, stderr = _text(fields.pop("stdout_bytes"), encoding), _text(fields.pop("stderr_bytes"), encoding)
        fields["partner"] = result.partner and ResultDocument.of(result.partner, encoding)
        return cls(**fields, stdout=stdout, stderr=stderr, output_encoding=encoding)

    def to_result(self) -> Result:
        return Result(**self.result_fields())

    def result_fields(self) -> dict[str, Any]:
        fields = asdict(self)
        decode = a2b_base64 if fields.pop("output_encoding") == "base64" else str.encode
        stdout, stderr = decode(fields.pop("stdout")), decode(fields.pop("stderr"))
        fields["partner"] = self.partner and self.partner.to_result()
        return fields | {"stdout_bytes": stdout, "stderr_bytes": stderr}


class JobRequestDocument(RequestDocument, frozen=True, kw_only=True):
    """One program to queue. The idempotency key may come in the header Idempotency-Key instead."""

    webhook_url: Annotated[str, Meta(max_length=2048)] | None = None
    idempotency_key: Label | None = None


class JobDocument(JobStatus, frozen=True, kw_only=True):
    """A queued run. It has a result when its state is `done`, and an error when that is `failed`."""

    result: ResultDocument | None

    @classmethod
    def of(cls, job: Job, encoding: Encoding) -> "JobDocument":
        status = {name: getattr(job, name) for name in JobStatus.__struct_fields__}
        return cls(**status, result=ResultDocument.of(job.result, encoding) if job.result else None)

    def to_job(self) -> Job:
        fields = asdict(self)
        fields["result"] = self.result and self.result.to_result()
        return Job(**fields)


class Problem(Struct, frozen=True):
    """Why a request got no result."""

    status_code: int
    detail: str


class BatchDocument(Struct, frozen=True, forbid_unknown_fields=True):
    """Programs to run side by side."""

    requests: Annotated[list[RequestDocument], Meta(max_length=MAX_BATCH)]


class BatchLine(Struct, frozen=True, omit_defaults=True):
    index: int
    result: ResultDocument | None = None
    error: Problem | None = None


def carried(content: Content) -> str | Base64:
    return Base64(content) if isinstance(content, bytes) else content


def content_of(content: str | Base64) -> Content:
    return content.base64 if isinstance(content, Base64) else content


def _text(data: bytes, encoding: Encoding) -> str:
    return (b2a_base64(data, newline=False) if encoding == "base64" else data).decode(errors="replace")
