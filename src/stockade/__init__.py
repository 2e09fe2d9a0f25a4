"""Run code that nobody trusts, in a jail that the Linux kernel enforces."""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stockade.grading.grades import Grade, Judgement
    from stockade.grading.problem import Case, Checker, Problem
    from stockade.grading.problem_folder import load_problem
    from stockade.grading.scores import Evaluation
    from stockade.library.async_client import AsyncClient
    from stockade.library.async_sandbox import AsyncSandbox
    from stockade.library.client import Client
    from stockade.library.sandbox import Sandbox, reward, run
    from stockade.model.errors import (
        Busy,
        HostError,
        InvalidRequest,
        InvalidSettings,
        NotFound,
        OverQuota,
        StockadeError,
        Unauthorized,
        Unavailable,
    )
    from stockade.model.job import Job
    from stockade.model.language import LanguageInfo
    from stockade.model.limits import Limits
    from stockade.model.program import Program
    from stockade.model.request import Request
    from stockade.model.result import Compilation, File, Result, SecurityEvent, Status
    from stockade.model.runner import Runner
    from stockade.model.session import AsyncSession, CallResult, Session
    from stockade.model.stream import Stream

__version__ = "0.1.0"

__all__ = [
    "AsyncClient",
    "AsyncSandbox",
    "AsyncSession",
    "Busy",
    "CallResult",
    "Case",
    "Checker",
    "Client",
    "Compilation",
    "Evaluation",
    "File",
    "Grade",
    "HostError",
    "InvalidRequest",
    "InvalidSettings",
    "Job",
    "Judgement",
    "LanguageInfo",
    "Limits",
    "NotFound",
    "OverQuota",
    "Problem",
    "Program",
    "Request",
    "Result",
    "Runner",
    "Sandbox",
    "SecurityEvent",
    "Session",
    "Status",
    "StockadeError",
    "Stream",
    "Unauthorized",
    "Unavailable",
    "load_problem",
    "reward",
    "run",
]

# Searched in this order on first use, so that a command or a script loads only what it needs.
_MODULES = (
    "model.errors",
    "model.limits",
    "model.request",
    "model.result",
    "model.language",
    "model.runner",
    "model.program",
    "model.job",
    "model.session",
    "model.stream",
    "library.sandbox",
    "library.async_sandbox",
    "grading.grades",
    "grading.problem",
    "grading.problem_folder",
    "grading.scores",
)
# These need nothing of Linux, so they are not reached through the modules above.
_REMOTE = {"Client": ("library.client",), "AsyncClient": ("library.async_client",)}


def __getattr__(name: str) -> object:
    for module_name in _REMOTE.get(name, _MODULES) if name in __all__ else ():
        if found := getattr(importlib.import_module(f"stockade.{module_name}"), name, None):
            return globals().setdefault(name, found)
    raise AttributeError(f"module 'stockade' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
