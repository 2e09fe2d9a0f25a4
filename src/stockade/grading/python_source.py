"""What a problem's own Python says about its tests. A solution is never parsed outside its jail."""

import ast
import builtins
import re
import sys
import warnings

from stockade.model.errors import InvalidRequest

_IMPORTS = (ast.Import, ast.ImportFrom)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def runs_anything(tests: str) -> bool:
    return any(not isinstance(node, (*_IMPORTS, *_FUNCTIONS, ast.ClassDef, ast.Assign)) for node in _tests(tests).body)


def imports_of(source: str) -> str:
    return "\n".join(ast.unparse(node) for node in _statements(source) if isinstance(node, _IMPORTS))


def imports_by_name(tests: str) -> dict[str, str]:
    """For each name that the tests import at their top level, a statement that imports only that."""
    found: dict[str, str] = {}
    for node in _tests(tests).body:
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and node.module != "__future__"):
            start = "import" if isinstance(node, ast.Import) else f"from {node.module} import"
            found |= {_bound(alias).pop(): f"{start} {ast.unparse(alias)}" for alias in node.names}
    return found


def classes_of(source: str) -> list[str]:
    return [node.name for node in _statements(source) if isinstance(node, ast.ClassDef)]


def given_to(tests: str, prompt: str, under_test: list[str]) -> str:
    """The prompt's imports, constants and helpers, if the tests use any. The solution could redefine its own copies."""
    kept, names = [], set()
    for node in _statements(prompt):
        is_constant = isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant) and _is_upper(node)
        if isinstance(node, _IMPORTS) or is_constant or (isinstance(node, _FUNCTIONS) and node.name not in under_test):
            kept.append(node)
            names |= {node.name} if isinstance(node, _FUNCTIONS) else _bound(node)
    if kept and isinstance(kept[-1], _FUNCTIONS) and not under_test:
        kept.pop()  # it is the one to be completed
    is_needed = "*" in names or (names - set(under_test)) & set(re.findall(r"\w+", tests))
    return "\n".join(map(ast.unparse, kept)) if is_needed else ""


def names_under_test(tests: str, reference: str | None) -> list[str]:
    """The functions that must be the solution's, even if a builtin or an import has the name, as `sum` does."""
    tree = _tests(tests)
    free = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - _bound(tree)
    if defined := {node.name for node in _statements(reference or "") if isinstance(node, _FUNCTIONS)}:
        return sorted(free & defined)
    modules = {name for name in free & sys.stdlib_module_names if f"{name}." in tests}
    if free - modules - vars(builtins).keys():
        return []
    for node in (node for statement in tree.body for node in ast.walk(statement)):
        is_innermost = isinstance(node, ast.Call) and not any(isinstance(each, ast.Call) for each in node.args)
        if is_innermost and isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in free:
            return [node.func.id]
    return []


def _is_upper(assignment: ast.Assign) -> bool:
    return all(name.isupper() for name in _bound(assignment))


def _bound(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            names.add(node.name)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
    return names


def _tests(tests: str) -> ast.Module:
    try:
        return _parse(tests)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InvalidRequest(f"the tests are not valid Python: {error}") from None


def _statements(source: str) -> list[ast.stmt]:
    """A prompt may stop just after a function's first line, or be no Python at all."""
    for text in (source, source.rstrip() + " pass"):
        try:
            return _parse(text).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return []


def _parse(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)
