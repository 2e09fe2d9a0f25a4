"""Makes a program of what a model wrote."""

import re

from stockade.grading.tasks import Task

_FENCE = re.compile(r"(?m)^( {0,3})```+[ \t]*([\w+#-]*)[^\n`]*$\n?")
_OPENS_AFTER_PROSE = re.compile(r"(?m)([:.>]) ?(?=```[\w+#]++[ \t]*$)")
_PROSE = {"", "text", "txt", "output", "bash", "sh", "shell", "console", "json", "plaintext"}


def program_of(task: Task, text: str, is_whole: bool) -> str:
    called = re.findall(r"(\w+)\(", task.tests) if task.language == "python" and "```" in text else []
    code = without_fences(text, task.under_test or tuple(called))
    # Python lets a function be defined twice. The others do not.
    signature = task.prompt.strip().rpartition("\n")[2].strip()
    repeats = task.language != "python" and "(" in signature and signature in code
    prelude = "" if "from __future__" in code else task.prelude
    if is_whole or repeats:
        return prelude + code
    if task.language == "python" and task.prompt.rstrip().endswith(":") and _defines(code, task.under_test):
        return prelude + task.prompt.rstrip() + " pass\n" + code
    return prelude + task.prompt + code


def without_fences(text: str, names: tuple[str, ...] = ()) -> str:
    """The last block that defines one of the names, or else the longest block of code."""
    if "```" not in text:
        return text
    written = text.replace("\r\n", "\n")
    text = _OPENS_AFTER_PROSE.sub(r"\1\n", written)
    fences = list(_FENCE.finditer(text))
    before = text[: fences[0].start()] if fences else text
    if not fences or before.count('"""') % 2 or before.count("'''") % 2:
        return written.rstrip().removesuffix("```")  # any fence is in a string
    if before.strip() and not fences[0][2] and len(fences) % 2:
        return before  # the prompt opened this block
    blocks = []
    for index in range(0, len(fences), 2):
        opening = fences[index]
        body = text[opening.end() : fences[index + 1].start() if index + 1 < len(fences) else None]
        body = re.sub(f"(?m)^{opening[1]}", "", body).rstrip().removesuffix("```") + "\n"
        blocks.append((opening[2].lower(), body))
    defining = [body for _, body in blocks if _defines(body, names)]
    return defining[-1] if defining else max(blocks, key=lambda block: (block[0] not in _PROSE, len(block[1])))[1]


def _defines(code: str, names: tuple[str, ...]) -> bool:
    return not set(re.findall(r"(?m)^(?:def|async def|class) (\w+)", code)).isdisjoint(names)
