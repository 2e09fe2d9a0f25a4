"""Each language and feature through the library, the CLI and HTTP, beside other sandboxes and none."""

from collections.abc import Callable, Iterator

from bench.cases import Case, cases
from bench.contest import QUICK, Figures, contest, figures_of
from bench.plot import bars
from bench.programs import PROGRAMS
from bench.table import Table, cell, surviving
from bench.ways import BUBBLEWRAP, CLI, DOCKER_RUN, HTTP, LIBRARY, PLAIN, SANDLOCK
from bench.ways.peers import Peers
from bench.ways.rig import Rig

_Found = dict[str, dict[str, Figures]]

_COLUMNS = (PLAIN, BUBBLEWRAP, DOCKER_RUN, LIBRARY, HTTP, CLI)
_PLOTTED = {PLAIN: PLAIN, BUBBLEWRAP: BUBBLEWRAP, SANDLOCK: SANDLOCK, LIBRARY: "Stockade", HTTP: "over HTTP"}


def run(quick: bool, *words: str) -> Iterator[Table]:
    chosen = [case for case in cases() if all(word.lower() in f"{case.title} {case.group}".lower() for word in words)]
    if not chosen:
        raise ValueError(f"no case has {' and '.join(words)} in its title")
    found: _Found = {}
    with Peers() as peers:
        for case in chosen:
            for table in surviving(case.title, _measure(case, peers, quick)):
                found[case.title] = figures_of(table)
                yield table
                if case.title == PROGRAMS[-1].title:
                    yield _against_plain(found)
    yield _summary("Latency in ms, as p50 / p99", found, lambda each: (each.p50_ms, each.p99_ms))
    yield _summary(
        "Sustained, as runs a second / ms of CPU a run / MB",
        found,
        lambda each: (each.rate, each.cpu_ms, each.memory_mb),
    )


def _measure(case: Case, peers: Peers, quick: bool) -> Iterator[Table]:
    """With a sandbox and a server of its own, so that their memory is only what this case needs."""
    if works := case.works():
        with Rig() as rig:
            yield contest(case.title, case.ways(peers, rig), works, QUICK if quick else case.effort)


def _against_plain(found: _Found) -> Table:
    whole = {title: ways for title, ways in found.items() if ways.keys() >= {PLAIN, LIBRARY, HTTP}}
    rows = [
        (f"{what}, {name}", *(ratio(ways[PLAIN], ways[name]) for ways in whole.values()))
        for what, ratio in (
            ("times sooner (p50)", lambda plain, ours: plain.p50_ms / ours.p50_ms),
            ("ms later (p50)", lambda plain, ours: ours.p50_ms - plain.p50_ms),
            ("times the runs a second", lambda plain, ours: ours.rate / plain.rate),
        )
        for name in (LIBRARY, HTTP)
    ]
    measures = {"Latency in ms (p50): shorter is better": "p50_ms", "Sustained runs a second: longer is better": "rate"}
    values = {
        measure: {
            title: {label: getattr(ways[name], field) for name, label in _PLOTTED.items() if name in ways}
            for title, ways in whole.items()
        }
        for measure, field in measures.items()
    }
    plots = {"performance.svg": bars(values, (_PLOTTED[LIBRARY], _PLOTTED[HTTP]))}
    return Table("Against plain", ("", *whole), rows, plots=plots)


def _summary(title: str, found: _Found, pick: Callable[[Figures], tuple[float, ...]]) -> Table:
    def shown(figures: Figures | None) -> str:
        return " / ".join(map(cell, pick(figures))) if figures else ""

    def others(ways: dict[str, Figures]) -> str:
        return "; ".join(f"{name}: {shown(figures)}" for name, figures in ways.items() if name not in _COLUMNS)

    rows = [(case, *(shown(ways.get(name)) for name in _COLUMNS), others(ways)) for case, ways in found.items()]
    return Table(title, ("", *_COLUMNS, "others"), rows)
