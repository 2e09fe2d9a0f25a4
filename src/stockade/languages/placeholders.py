"""Fills in the {placeholders} of a manifest. Other braces are left alone."""

import re
from collections.abc import Iterable, Mapping, Sequence

Words = Mapping[str, str]


def fill(text: str, words: Words) -> str:
    return re.sub(r"\{(\w+)\}", lambda found: words.get(found[1], found[0]), text)


def fill_argv(argv: Iterable[str], words: Words) -> list[str]:
    return [fill(word, words) for word in argv]


def fill_env(env: Words, words: Words) -> dict[str, str]:
    return {name: fill(value, words) for name, value in env.items()}


def splice(argv: Iterable[str], **lists: Sequence[str]) -> list[str]:
    """A placeholder that is a whole argument may stand for any number of them."""
    named = {f"{{{name}}}": words for name, words in lists.items()}
    return [word for given in argv for word in named.get(given, (given,))]
