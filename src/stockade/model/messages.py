"""The JSON messages of the streaming WebSocket."""

from msgspec import Struct

from stockade.model.documents import Base64, RequestDocument, ResultDocument
from stockade.model.events import Started, StreamName


class Start(Struct, tag="start", forbid_unknown_fields=True, omit_defaults=True):
    request: RequestDocument
    key: str | None = None
    unbuffered: bool = True


class Stdin(Struct, tag="stdin", forbid_unknown_fields=True):
    data: str | Base64


class StdinEnd(Struct, tag="stdin_end", forbid_unknown_fields=True):
    pass


class SendSignal(Struct, tag="signal", forbid_unknown_fields=True):
    signal: str


class OutputMessage(Struct, tag="output"):
    stream: StreamName
    data: str


class ResultMessage(Struct, tag="result"):
    result: ResultDocument


class ErrorMessage(Struct, tag="error"):
    status_code: int
    detail: str
    retry_after_s: int | None = None


ClientMessage = Start | Stdin | StdinEnd | SendSignal
ServerMessage = Started | OutputMessage | ResultMessage | ErrorMessage
