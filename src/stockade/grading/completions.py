"""Makes a program of what a model wrote."""

import re

from stockade.grading.tasks import Task

_REASONING_ENDS = re.compile(r"(?m)^</think>|</think>\r?$")
_FENCE = re.compile(r"(?m)^( *+)(```++)[ \t]*+([\w+#-]*+)[^\n`]*+$\n?")
_OPENS_AFTER_PROSE = re.compile(r"(?m)([:.>]) ?(?=```[\w+#]++[ \t]*$)")
_PROSE = {"", "text", "txt", "output", "bash", "sh", "shell", "console", "json", "plaintext"}
_FUTURE = re.compile(r"(?m)^from __future__ import \w[^\n;\\]*+\n")
# A reply may count on these, and it does no harm if it has them too.
_PROMPT_IMPORTS = re.compile(r"(?m)^(?:#include|using namespace|import java).*\n")
_READS, _PRINTS = re.compile(r"input\(|stdin|open\(0|\bcin\b|[sS]can"), re.compile(r"[pP]rint|stdout|cout|console\.log")


def program_of(task: Task, text: str, is_whole: bool) -> str:
    code = _without_fences(_REASONING_ENDS.split(text)[-1], task)
    if task.language != "python":
        # Python lets a function be defined twice. The others do not.
        signature = task.prompt.strip().rpartition("\n")[2].strip()
        repeats = "(" in signature and _squeezed(signature) in _squeezed(code)
        return ("".join(_PROMPT_IMPORTS.findall(task.prompt)) if is_whole or repeats else task.prompt) + code
    before = task.prelude + ("" if is_whole else task.prompt)
    if before.rstrip().endswith(":") and _defines(code, frozenset(task.under_test)):
        before = before.rstrip() + " pass\n"
    return "".join(_FUTURE.findall(code)) + before + _FUTURE.sub("", code) if before else code


def _without_fences(text: str, task: Task) -> str:
    """The last block that is an answer, or else the longest block of code."""
    if "```" not in text:
        return text
    written = text.replace("\r\n", "\n")
    text = _OPENS_AFTER_PROSE.sub(r"\1\n", written)
    fences = list(_FENCE.finditer(text))
    first = next((fence for fence in fences if _may_open(fence)), None)
    before = text[: first.start()] if first else text
    if not first or before.count('"""') % 2 or before.count("'''") % 2:
        return written.rstrip().removesuffix("```")  # any fence is in a string
    blocks, opening = [], None
    for fence in fences:
        if not opening:
            opening = fence if _may_open(fence) else None
        elif len(fence[2]) >= len(opening[2]) and len(fence[1]) < len(opening[1]) + 4:
            blocks.append((opening, fence))
            opening = None
    is_unpaired = opening or blocks[0][1][3]
    if before.strip() and not first[3] and is_unpaired and not before.rstrip().endswith(":"):
        return before  # the prompt opened this block
    spans = [(start, end.start()) for start, end in blocks] + ([(opening, len(text))] if opening else [])
    bodies = [(start[3].lower(), _body(text[start.end() : end], start[1])) for start, end in spans]
    answers = _answers(task, [body for _, body in bodies])
    return answers[-1] if answers else max(bodies, key=lambda block: (block[0] not in _PROSE, len(block[1])))[1]


def _squeezed(code: str) -> str:
    return "".join(code.split())


def _may_open(fence: re.Match[str]) -> bool:
    """Further in, it is in a list if it names a language, and else in a comment."""
    return len(fence[1]) < 4 or bool(fence[3])


def _body(text: str, indent: str) -> str:
    return "\n".join(line.removeprefix(indent) for line in text.split("\n")).rstrip().removesuffix("```") + "\n"


def _answers(task: Task, blocks: list[str]) -> list[str]:
    if task.problem:
        return [block for block in blocks if _READS.search(block) and _PRINTS.search(block)]
    names = frozenset(task.under_test or re.findall(r"\b(\w++)\(", task.tests))
    return [block for block in blocks if task.language == "python" and _defines(block, names)]


def _defines(code: str, names: frozenset[str]) -> bool:
    return not set(re.findall(r"(?m)^(?:def|async def|class) (\w+)", code)).isdisjoint(names)
