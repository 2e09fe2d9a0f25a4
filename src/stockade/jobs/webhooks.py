"""Tells a caller's URL that a job has finished. Signed as the Standard Webhooks specification says."""

import asyncio
import base64
import contextlib
import functools
import hmac
import logging
import re
import socket
import time
import weakref
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import msgspec

from stockade.jobs.addresses import Reach
from stockade.model.documents import JobDocument
from stockade.model.errors import InvalidRequest
from stockade.settings import Settings
from stockade.store.job_records import StoredJob

if TYPE_CHECKING:
    import ssl

    import httpx

_log = logging.getLogger(__name__)

_DELAYS_S = (0, *(2**power for power in range(11)))
TRIES = len(_DELAYS_S)
TIMEOUT_S = 10
_AT_ONCE_FOR_A_TENANT = 16
# A name, or an address with its zone. httpx would escape any other character, and not refuse it.
_HOST = re.compile(rb"[\w.-]+|[\w.]*:[\w.:]+(%[\w.-]+)?")

# Gives the HTTP method and the JSON body.
Form = Callable[[StoredJob], tuple[str, bytes]]


class Webhooks:
    """An API with callbacks of its own adds to `forms`, under the name that it gives its orders."""

    def __init__(self, settings: Settings, secret_of: Callable[[str], Awaitable[str]]) -> None:
        self.forms: dict[str, Form] = {"stockade": _our_form}
        self._reach = Reach(settings.webhook_networks)
        self._secret_of = secret_of
        self._turns: weakref.WeakValueDictionary[str, asyncio.Semaphore] = weakref.WeakValueDictionary()

    def check(self, text: str) -> None:
        """Refuse what is sure to be refused later. A name is judged when it is looked up, at each attempt."""
        host = _parse(text).raw_host.partition(b"%")[0]
        if (b"." + host.rstrip(b".")).endswith(b".localhost"):
            host = b"127.0.0.1"
        with contextlib.suppress(socket.gaierror):
            self._allowed([str(found[4][0]) for found in socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)])

    async def deliver(self, tenant: str, read_job: Callable[[], Awaitable[StoredJob | None]]) -> None:
        """The job is read when its turn comes, so that results do not pile up in memory behind a slow receiver."""
        for delay_s in _DELAYS_S:
            await asyncio.sleep(delay_s)
            async with self._turns.setdefault(tenant, asyncio.Semaphore(_AT_ONCE_FOR_A_TENANT)):
                if await self._attempt(await read_job()):
                    return

    async def _attempt(self, job: StoredJob | None) -> bool:
        """True when there is no more to do. The URL is never logged, as it may hold a secret."""
        if not job:
            return True
        try:
            secret = await self._secret_of(job.tenant)
            async with asyncio.timeout(TIMEOUT_S):
                status = await self._send(job, secret)
        except InvalidRequest as error:
            _log.warning("the webhook of job %s is refused: %s", job.id, error)
            return True
        except Exception as error:
            _log.warning("the webhook of job %s failed: %s", job.id, type(error).__name__)
            return False
        if status // 100 != 2:
            _log.warning("the webhook of job %s was answered with %d", job.id, status)
        return status // 100 == 2

    async def _send(self, job: StoredJob, secret: str) -> int:
        """It connects to the very address that was checked, so a name cannot change its meaning in between."""
        import httpx

        url = _parse(job.order.webhook_url or "")
        method, body = self.forms[job.order.form](job)
        headers = {"Host": url.netloc.decode(), "Content-Type": "application/json", **_signed(job.id, body, secret)}
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
        timeout = httpx.Timeout(TIMEOUT_S, connect=3)
        async with httpx.AsyncClient(verify=_trust(), trust_env=False, timeout=timeout) as client:
            for address in self._allowed([str(entry[4][0]) for entry in found]):
                with contextlib.suppress(httpx.ConnectError, httpx.ConnectTimeout):
                    name = {"sni_hostname": url.raw_host.decode()}
                    target = url.copy_with(host=address)
                    async with client.stream(method, target, content=body, headers=headers, extensions=name) as answer:
                        return answer.status_code
        raise ConnectionError

    def _allowed(self, addresses: list[str]) -> list[str]:
        if allowed := [address for address in addresses if self._reach.allows(address)]:
            return allowed
        raise InvalidRequest(f"a webhook may not go to {addresses[0]}, which is not public (setting: webhook_networks)")


def _our_form(job: StoredJob) -> tuple[str, bytes]:
    return "POST", msgspec.json.encode(JobDocument.of(job, job.order.output_encoding))


def _parse(text: str) -> "httpx.URL":
    import httpx

    with contextlib.suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and _HOST.fullmatch(url.raw_host) and 0 <= (url.port or 0) < 2**16:
            return url
    raise InvalidRequest("a webhook's URL must be of the form https://HOST/PATH, or the same with http")


def _signed(job_id: str, body: bytes, secret: str) -> dict[str, str]:
    now = str(int(time.time()))
    digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), f"{job_id}.{now}.".encode() + body, "sha256")
    return {
        "webhook-id": job_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


@functools.cache
def _trust() -> "ssl.SSLContext":
    import httpx

    return httpx.create_ssl_context()
