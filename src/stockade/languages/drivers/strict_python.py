"""The strict policy for Python, checked on the parser's own tree. Prints `rule: detail` and exits 77 on a breach."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator

# The rest of the standard library reaches the system or the interpreter's insides. Other packages are the operator's.
MODULES = set(
    """__future__ abc array base64 binascii bisect calendar cmath collections colorsys contextlib copy csv dataclasses
    datetime decimal difflib enum fractions functools graphlib hashlib heapq hmac html itertools json keyword math
    numbers operator pprint queue random re secrets statistics string struct textwrap threading time typing
    unicodedata unittest uuid warnings weakref zlib""".split()  # noqa: SIM905
)
STREAMS = {"stdin", "stdout", "stderr"}
BUILTINS = {"eval", "exec", "compile", "open", "breakpoint", "globals", "locals", "vars", "help"}
BUILTINS |= {"__import__", "__builtins__", "__loader__", "__spec__"}
BY_NAME = {"getattr", "setattr", "delattr"}
ATTRIBUTES = set(
    """__subclasses__ __globals__ __builtins__ __code__ __closure__ __import__ __loader__ __spec__ __self__
    __getattribute__ f_globals f_locals f_builtins f_back gi_frame cr_frame ag_frame tb_frame _os _sys""".split()  # noqa: SIM905
)
GRADING_TESTS = "tests.py"  # which are given a module that they use without importing it

Breach = tuple[ast.AST, str, str]


class Checker:
    def __init__(self, tree: ast.AST, needs_no_imports: bool) -> None:
        self._needs_no_imports = needs_no_imports
        self._nodes = list(ast.walk(tree))
        self._parents = {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}
        self._modules = {
            alias.asname or alias.name.partition(".")[0]: alias.name
            for node in self._nodes
            if isinstance(node, ast.Import)
            for alias in node.names
        }
        self._bound = {(self._scope(node), name) for node in self._nodes if (name := _binds(node))}

    def breaches(self) -> Iterator[Breach]:
        for node in self._nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    if alias.name != "sys" and self._is_denied(alias.name):
                        yield node, "python_modules", f"{alias.name} may not be imported"
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from self._check_from(node)
            elif isinstance(node, ast.Attribute):
                of_module = isinstance(node.value, ast.Name) and node.value.id in self._modules
                if node.attr in ATTRIBUTES or (of_module and node.attr in ("os", "sys", "builtins", "subprocess")):
                    yield node, "python_attributes", f"{node.attr} may not be used"
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                yield from self._check_name(node)

    def _check_from(self, node: ast.ImportFrom) -> Iterator[Breach]:
        names = {alias.name for alias in node.names}
        if self._is_denied(node.module or "") and not (node.module == "sys" and names <= STREAMS):
            yield node, "python_modules", f"{node.module} may not be imported from"
        for name in names & (ATTRIBUTES | {"os", "sys", "builtins", "subprocess"}):
            yield node, "python_attributes", f"{name} may not be used"

    def _check_name(self, node: ast.Name) -> Iterator[Breach]:
        parent = self._parents[node]
        if self._modules.get(node.id) == "sys" and not (isinstance(parent, ast.Attribute) and parent.attr in STREAMS):
            yield node, "python_modules", "of sys, only stdin, stdout and stderr may be used"
        is_given = self._needs_no_imports and isinstance(parent, ast.Attribute) and not self._is_own(node)
        if is_given and self._is_denied(node.id):
            yield node, "python_modules", f"{node.id} may not be used"
        if node.id not in BUILTINS | BY_NAME or self._is_own(node):
            return
        arguments = parent.args if isinstance(parent, ast.Call) and parent.func is node else []
        first, second, *_ = [a.value if isinstance(a, ast.Constant) else None for a in arguments] + [None, None]
        opens_stream = node.id == "open" and first in (0, 1, 2)
        names_plainly = node.id in BY_NAME and isinstance(second, str) and second not in ATTRIBUTES
        if not opens_stream and not names_plainly:
            yield node, "python_builtins", f"{node.id} may not be used"

    def _is_denied(self, module: str) -> bool:
        top = module.partition(".")[0]
        return top in ("sitecustomize", "stockade_bridge") or (top in sys.stdlib_module_names and top not in MODULES)

    def _is_own(self, node: ast.Name) -> bool:
        """Whether the name is a variable of a function around it, or something that the module defines."""
        scope: ast.AST | None = node
        while scope := self._scope(scope):
            if (scope, node.id) in self._bound and not isinstance(scope, ast.ClassDef):
                return True
        return False

    def _scope(self, node: ast.AST | None) -> ast.AST | None:
        kinds = ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
        while (node := self._parents.get(node)) and not isinstance(node, kinds):  # type: ignore[arg-type]
            pass
        return node


def _binds(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.alias):
        return node.asname or node.name
    return getattr(node, "name", None) or (node.arg if isinstance(node, ast.arg) else None)


def main(arguments: list[str]) -> None:
    must_parse = arguments[0] == "--must-parse"
    for path in arguments[must_parse:]:
        with open(path, "rb") as file:
            try:
                tree = ast.parse(file.read())
            except (SyntaxError, ValueError) as error:
                if must_parse:
                    sys.exit(f"{path}: the strict policy cannot check this: {error}")
                continue  # it cannot run either, and the interpreter will say why
        for node, rule, detail in Checker(tree, path == GRADING_TESTS).breaches():
            print(f"{rule}: {detail} (line {node.lineno} of {path!r})")  # type: ignore[attr-defined]
            sys.exit(77)


if __name__ == "__main__":
    main(sys.argv[1:])
