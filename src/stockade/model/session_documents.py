"""Sessions and their calls as JSON carries them."""

from msgspec import Struct
from msgspec.structs import asdict

from stockade.model.documents import Base64, Encoding, ResultDocument, carried, content_of
from stockade.model.limits import Limits, Preset
from stockade.model.request import Label, Request
from stockade.model.session import CallResult, Execute, session_request


class SessionDocument(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A session to open."""

    language: str
    limits: Limits | None = None
    preset: Preset | None = None
    files: dict[str, str | Base64] | None = None
    tenant_id: Label | None = None
    task_id: Label | None = None

    @classmethod
    def of(cls, request: Request) -> "SessionDocument":
        fields = {name: getattr(request, name) for name in cls.__struct_fields__}
        fields["files"] = {path: carried(content) for path, content in (request.files or {}).items()}
        return cls(**fields)

    def to_request(self) -> Request:
        fields = asdict(self)
        fields["files"] = {path: content_of(content) for path, content in (self.files or {}).items()}
        return session_request(**fields)


class CallDocument(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Code to run in a session. Of the limits, only the wall and the CPU time may be set."""

    code: str | Base64
    limits: Limits | None = None
    task_id: Label | None = None
    output_encoding: Encoding = "text"

    @classmethod
    def of(cls, call: Execute) -> "CallDocument":
        return cls(carried(call.code), call.limits, call.task_id, "base64")

    def to_call(self) -> Execute:
        return Execute(content_of(self.code), self.limits, self.task_id)


class CallResultDocument(ResultDocument, frozen=True, kw_only=True):
    """The usual result, with the last expression's value. The figures are in `files`."""

    value: str | None
    value_truncated: bool
    session_ended: bool

    def to_call_result(self) -> CallResult:
        return CallResult(**self.result_fields())
