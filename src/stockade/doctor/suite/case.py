"""One promise, as a function that is named for it and makes real runs."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from stockade.doctor.suite.differences import Difference, Kind
from stockade.doctor.suite.subject import Subject

# It raises Unmet, or may return a remark on how much it could show.
Proof = Callable[[Subject], str | None]


class Case(NamedTuple):
    prove: Proof
    layer: str | None
    languages: Collection[str]
    unless: Collection[Difference]

    @property
    def name(self) -> str:
        return self.prove.__name__

    @property
    def claim(self) -> str:
        return self.prove.__doc__ or self.name.replace("_", " ")

    def excuse(self, kind: Kind) -> Difference | None:
        """Why this kind of jail cannot be asked."""
        return next((difference for difference in self.unless if kind in difference.kinds), None)


def case(
    layer: str | None = None, languages: Collection[str] = ("python",), unless: Collection[Difference] = ()
) -> Callable[[Proof], Case]:
    """The case that names a `layer` is the one by which a plain `stockade doctor` proves it, in Python."""
    return lambda prove: Case(prove, layer, languages, unless)
