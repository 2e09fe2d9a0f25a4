"""The ledger of a supervisor that shares its room with no other, as on macOS and Windows."""

from stockade.engine.ledger import ALONE, Load, Others


class SoleLedger:
    doorbell = None

    def __enter__(self) -> None: ...

    def __exit__(self, *error: object) -> None: ...

    def others(self) -> Others:
        return ALONE

    def publish(self, load: Load, waiting_since: float) -> None: ...

    def ring(self, row: int) -> None: ...

    def forget_the_dead(self) -> None: ...

    def close(self) -> None: ...
