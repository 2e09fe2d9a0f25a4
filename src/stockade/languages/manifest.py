"""The form of a language's TOML file. docs/languages.md explains each key."""

from typing import Annotated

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
    ahead: list[str] = []
    driver: str | None = None
    needs: Limits = Limits()
    at_start: bool = False
    not_with_files: list[str] = []
    not_with_programs: list[str] = []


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
    version: Argv
    env: dict[str, str] = {}
    show: list[str] = []
    probed_sockets: tuple[str, ...] = ("AF_NETLINK",)
    heap_exhausted: str | None = None
    floors: Limits = Limits()
    tools: dict[str, Tool]
    warm: Warm | None = None
    self_test: SelfTest
