"""Time from request to result for WebAssembly that is already compiled, and what it costs to compute there."""

from collections.abc import Iterator
from functools import partial

import stockade
from bench.programs import OUTPUT
from bench.table import Table
from bench.timing import interleave
from stockade.languages.catalog import Catalog

_MANIFESTS = Catalog(None, "wasm").manifests
_WORK = {
    "c": "int main() { volatile unsigned x = 0; for (unsigned i = 0; i < 100000000; i++) x += i; }",
    "python": "sum(n * n for n in range(2_000_000))",
}


def run(quick: bool) -> Iterator[Table]:
    with stockade.Sandbox() as native, stockade.Sandbox(backend="wasm") as wasm:
        rows = []
        # One at a time: each refills its own pool between its requests.
        for name in ("wasm", "c", "python"):
            [latency] = interleave({name: partial(_self_test, wasm, name)}, OUTPUT, 3 if quick else 300).values()
            rows.append((name, *latency))
        yield Table("Latency on the wasm backend, compiled already", ("language", "p50, ms", "p99, ms"), rows)
        work = []
        for name, code in _WORK.items():
            results = [box.run(code, name, preset="benchmark") for box in (native, wasm)]
            if failed := [result for result in results if not result.ok]:
                raise RuntimeError(f"{name}: {failed[0].reason}")
            cpu_ms = [result.cpu_time_user_ms + result.cpu_time_system_ms for result in results]
            work.append((name, *cpu_ms, results[1].fuel_used))
        yield Table("A tight loop", ("language", "native CPU, ms", "wasm CPU, ms", "fuel"), work)


def _self_test(box: stockade.Sandbox, language: str) -> str:
    return box.run(_MANIFESTS[language].self_test.code, language).stdout
