"""`stockade` with the gate taken out of /execute, to measure what the gate costs. Never serve anyone with it."""

from stockade import Request, Result
from stockade.cli import main
from stockade.service.gate import Gate


async def _run(gate: Gate, caller: object, request: Request) -> Result:
    return await gate.executor.run(request, wait_s=3)


if __name__ == "__main__":
    Gate.run = _run
    main()
