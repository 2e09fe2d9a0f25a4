"""What a caller can learn about a language."""

from msgspec import Struct


class LanguageInfo(Struct, frozen=True, kw_only=True):
    """A language, and whether it can run here. `problem` says why not, and what to do."""

    name: str
    aliases: list[str]
    extensions: list[str]
    available: bool
    version: str | None = None
    problem: str | None = None
