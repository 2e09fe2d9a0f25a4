"""Lets in a caller whose key comes the way that another API sends it."""

from stockade.model.errors import Unauthorized
from stockade.service.access import Connection, enter, gate_of
from stockade.service.gate import Gate
from stockade.store.keyring import KEYLESS, Caller


async def enter_with(connection: Connection, key: str | None = None) -> tuple[Gate, Caller]:
    """Like its peers, a server that has no keys overlooks the one that a client still sends for its old host."""
    try:
        return await enter(connection, key)
    except Unauthorized:
        gate = gate_of(connection)
        if gate.doorman.keyless and connection.scope["state"]["may_be_keyless"]:
            return gate, KEYLESS
        raise
