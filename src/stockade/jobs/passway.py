"""A job's way through the gate."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, Protocol

from stockade.model.errors import Busy, StockadeError, Unavailable
from stockade.model.limits import MIB
from stockade.model.request import Request
from stockade.model.result import Result
from stockade.store.job_records import StoredJob
from stockade.store.keyring import Caller

_log = logging.getLogger(__name__)

_LARGEST_RESULT_BYTES = 500 * MIB


class Passway(Protocol):
    def vet(self, caller: Caller, request: Request) -> tuple[Request, str, int | None]:
        """The request under its tenant, its language's name, and how many unfinished jobs the tenant may have."""

    async def charge(self, tenant: str) -> None:
        """Count a submission against the tenant's quotas."""

    def room(self, language: str) -> int: ...

    async def run(self, caller: Caller, request: Request, started: Callable[[], None]) -> Result: ...


async def run_to_its_end(passway: Passway, job: StoredJob, running: set[str]) -> dict[str, Any]:
    """The fields of its ending. It outwaits what may pass, and its id is in `running` while it is past the gate."""
    caller = Caller(job.tenant, job.key_hash)
    while True:
        try:
            result = await passway.run(caller, job.order.request, lambda: running.add(job.id))
        except (Busy, Unavailable) as error:
            running.discard(job.id)
            await asyncio.sleep(min(getattr(error, "retry_after_s", 1), 60))
            continue
        except StockadeError as error:
            return {"state": "failed", "error": str(error)}
        except Exception:
            _log.exception("job %s failed", job.id)
            return {"state": "failed", "error": "Stockade failed; the server's log has the cause"}
        contents = [result.stdout_bytes, result.stderr_bytes, *(file.content for file in result.files)]
        if sum(map(len, contents)) > _LARGEST_RESULT_BYTES:
            return {"state": "failed", "error": f"a job's result may not be over {_LARGEST_RESULT_BYTES} bytes"}
        return {"state": "done", "result": result}
