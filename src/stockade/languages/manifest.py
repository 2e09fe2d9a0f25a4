"""The form of a language's TOML file. docs/languages.md explains each key."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from stockade.model.limits import Limits

Argv = Annotated[list[str], Meta(min_length=1)]


class Tool(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    find: Argv
    install: str
    show: tuple[str, ...] = ("bin", "lib")
    hide: list[str] = []
    venv: bool = False


class Warm(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    fork: str | None = None
    preload: list[str] = []
    get_ready: str | None = None
    mains: list[str] = []
    heavy: list[str] = []
    ahead: list[str] = []
    env: dict[str, str] = {}
    takes_args: bool = True
    needs: Limits = Limits()
    at_start: bool = False
    not_with_files: list[str] = []
    not_with_programs: list[str] = []


class Compile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    takes_args: bool = False
    command: list[str] = []
    ahead: list[str] = []
    env: dict[str, str] = {}
    also_reads: list[str] = []
    embeds: str | None = None
    prepare: list[Argv] = []
    prepare_if: str = ""

    def __post_init__(self) -> None:
        try:
            re.compile((self.embeds or "").encode())
        except re.error as error:
            raise ValueError(f"embeds is not a regular expression: {error}") from None


class Strict(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    check: list[str] = []
    run: list[str] = []
    flags: list[str] = []
    flags_since: dict[Annotated[str, Meta(pattern=r"^\d+(\.\d+)*$")], list[str]] = {}
    env: dict[str, str] = {}
    on_exec: Literal["violation", "error"] = "violation"
    breaches: dict[str, str] = {}


class Packages(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    path: str
    shown_at: str
    create: list[str] = []
    add: Argv
    remove: Argv
    list: Argv


class Wasm(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    modules: list[str]
    needs_jail: bool = True


class SelfTest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    code: str
    stdout: str


class Manifest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern="^[a-z][a-z0-9_+#-]*$")]
    aliases: list[str] = []
    extensions: list[str] = []
    source: str
    unix_text: bool = False
    run: Argv
    run_is_driver: bool = False
    version: Argv
    env: dict[str, str] = {}
    search_paths: list[str] = []
    unbuffered_env: dict[str, str] = {}
    flush_signal: Annotated[int, Meta(ge=1, le=64)] | None = None
    show: list[str] = []
    drivers: list[str] = []
    session: str | None = None
    figures: list[str] = []
    probed_sockets: tuple[str, ...] = ("AF_NETLINK",)
    hide_affinity: bool = False
    runtime_bytes: int = 0
    heap_exhausted: str | None = None
    thread_out_of_heap: str | None = None
    floors: Limits = Limits()
    tools: dict[str, Tool]
    compile: Compile | None = None
    warm: Warm | None = None
    strict: Strict = Strict()
    packages: Packages | None = None
    wasm: Wasm | None = None
    self_test: SelfTest

    def __post_init__(self) -> None:
        if self.wasm and not self.run_is_driver:
            raise ValueError("a language with a [wasm] table needs run_is_driver = true")

    @property
    def counts_fuel(self) -> bool:
        return "{fuel}" in self.run

    def is_source(self, path: str) -> bool:
        return path.lower().endswith(tuple(extension.lower() for extension in self.extensions))
