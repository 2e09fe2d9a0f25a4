"""What a caller asks to have run."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct

from stockade.model.errors import InvalidRequest
from stockade.model.limits import KIB, Limits, Preset

# msgspec cannot decode a union of str and bytes, so `Request` checks these fields itself.
if TYPE_CHECKING:
    Content = str | bytes
else:
    Content = Any

DEFAULT_TENANT = "default"
MAX_FILES = 1000
MAX_FOLDERS = 1000
MAX_GLOBS = 32
MAX_GLOB_PARTS = 16
MAX_PATH_BYTES = 1024
MAX_NAME_BYTES = 255
MAX_ARGS_AND_ENV_BYTES = 64 * KIB

Policy = Literal["default", "strict"]
Label = Annotated[str, Meta(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f\x7f]*$(?!\n)")]


class RunOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The part of a request that is spelled the same in Python and in JSON."""

    limits: Limits | None = None
    preset: Preset | None = None
    policy: Policy | None = None
    entry: str | None = None
    collect: list[str] | None = None
    compile_only: bool = False
    compile_args: list[str] | None = None
    args: list[str] | None = None
    env: dict[str, str] | None = None
    tenant_id: Label | None = None
    task_id: Label | None = None


class Request(RunOptions, frozen=True):
    """One program to run. `code`, `stdin` and the values of `files` are bytes, or text that is sent as UTF-8."""

    code: Content
    language: str = "python"
    stdin: Content | None = None
    files: dict[str, Content] | None = None
    partner: "Request | None" = None  # runs beside it in a jail of its own; each reads what the other prints

    def __post_init__(self) -> None:
        _check_content("code", self.code)
        _check_content("stdin", self.stdin or b"")
        if self.files:
            _check_files(self.files)
        if self.partner is not None:
            _check_partner(self, self.partner)
        if self.entry is not None:
            check_path(self.entry)
        if self.collect:
            _check_globs(self.collect)
        if self.compile_args:
            _check_args_and_env(self.compile_args, {})
        if self.args or self.env:
            _check_args_and_env(self.args or [], self.env or {})

    @property
    def tenant(self) -> str:
        return self.tenant_id or DEFAULT_TENANT


def as_bytes(content: Content) -> bytes:
    return content.encode() if isinstance(content, str) else content


def check_path(path: str) -> None:
    """Refuse a path that does not name a file inside the workspace."""
    _check_word("a file's path", path)
    names = path.encode(errors="replace").split(b"/")
    if {b"", b".", b".."} & set(names):
        raise InvalidRequest(f"the path {path[:100]!r} must be relative to the workspace, with no empty, . or .. part")
    if sum(map(len, names)) + len(names) > MAX_PATH_BYTES or max(map(len, names)) > MAX_NAME_BYTES:
        raise InvalidRequest(
            f"the path {path[:100]!r} is longer than {MAX_PATH_BYTES} bytes, or has a part over {MAX_NAME_BYTES}"
        )


def new_folders(path: str, known: set[str]) -> list[str]:
    """The folders on the way to a file that are not known yet, the outermost first."""
    found = []
    while (path := path.rpartition("/")[0]) and path not in known:
        found.append(path)
    return found[::-1]


def _check_partner(request: Request, partner: object) -> None:
    if not isinstance(partner, Request):
        raise InvalidRequest(f"partner must be a Request, not {type(partner).__name__}")
    if partner.partner or partner.compile_only:
        raise InvalidRequest("a partner can have neither a partner nor compile_only of its own")
    if request.stdin or partner.stdin:
        raise InvalidRequest("a program and its partner read from each other, so neither can have stdin")


def _check_content(what: str, content: object) -> None:
    if not isinstance(content, str | bytes):
        raise InvalidRequest(f"{what} must be str or bytes, not {type(content).__name__}")


def _check_word(what: str, word: object) -> None:
    if not isinstance(word, str) or "\0" in word:
        raise InvalidRequest(f"{what} must be a string with no NUL in it, not {word!r:.100}")


def _check_files(files: dict[str, Content]) -> None:
    if not isinstance(files, dict):
        raise InvalidRequest(f"files must be a dict of paths and contents, not {type(files).__name__}")
    if len(files) > MAX_FILES:
        raise InvalidRequest(f"files has {len(files)} entries, and the most is {MAX_FILES}")
    folders: set[str] = set()
    for path, content in files.items():
        check_path(path)
        _check_content(f"the file {path!r}", content)
        folders.update(new_folders(path, folders))
        if len(folders) > MAX_FOLDERS:
            raise InvalidRequest(f"files lie in more than {MAX_FOLDERS} folders")


def _check_globs(globs: list[str]) -> None:
    if not isinstance(globs, list | tuple) or len(globs) > MAX_GLOBS:
        raise InvalidRequest(f"collect must be a list of at most {MAX_GLOBS} globs")
    for glob in globs:
        check_path(glob)
        if glob.count("/") >= MAX_GLOB_PARTS:
            raise InvalidRequest(f"the glob {glob[:100]!r} has more than {MAX_GLOB_PARTS} parts; ** stands for many")


def _check_args_and_env(args: list[str], env: dict[str, str]) -> None:
    if not isinstance(args, list | tuple) or not isinstance(env, dict):
        raise InvalidRequest("args must be a list of strings, and env a dict of strings")
    words = [*args, *env, *env.values()]
    for word in words:
        _check_word("each part of args and env", word)
    for name in env:
        if not name or "=" in name:
            raise InvalidRequest(f"{name!r:.100} cannot be the name of an environment variable")
    size = sum(len(word.encode(errors="replace")) + 1 for word in words)
    if size > MAX_ARGS_AND_ENV_BYTES:
        raise InvalidRequest(f"args and env take {size} bytes, and the most is {MAX_ARGS_AND_ENV_BYTES}")
