"""Plain processes for a host without a native jail. Only toolchains that confine a request themselves may use them."""

import asyncio
import contextlib
import fcntl
import os
import shutil
import tempfile

from stockade.backends.pool import Pool
from stockade.backends.protocol import Jail, JailSpec, Toolchain
from stockade.backends.wasm.process import OURS, Process
from stockade.model.errors import InvalidRequest
from stockade.settings import Settings


class UnjailedBackend:
    name = "wasm-unjailed"

    def __init__(self, settings: Settings, runtime_dir: str, why: str) -> None:
        self._why = why
        self._folder, self._claim = _claim_folder(runtime_dir)
        self._roots: dict[Toolchain, str] = {}
        self._living: set[asyncio.Future[object]] = set()
        self._pool = Pool(self._make, settings.waiting_jails)

    async def jail(self, spec: JailSpec) -> Jail:
        if spec.toolchain.needs_jail:
            raise InvalidRequest(f"this language's compiler runs only in a native jail, and there is none: {self._why}")
        return await self._make(spec, True) if spec.once else await self._pool.take(spec)

    async def close(self) -> None:
        await self._pool.close()
        await asyncio.gather(*self._living)
        shutil.rmtree(self._folder, ignore_errors=True)
        os.close(self._claim)

    async def _make(self, spec: JailSpec, awaited: bool) -> Process:
        if spec.toolchain not in self._roots:
            self._roots[spec.toolchain] = _lay_out(spec.toolchain, tempfile.mkdtemp(dir=self._folder))
        process = Process(spec, self._roots[spec.toolchain], self._folder)
        self._living.add(process.gone)
        process.gone.add_done_callback(self._living.discard)
        try:
            await process.prepare()
        except BaseException:
            process.close()
            raise
        return process


def _claim_folder(runtime_dir: str) -> tuple[str, int]:
    """A folder that is locked while we live. Those of supervisors that crashed are removed first."""
    parent = f"{runtime_dir}/unjailed"
    os.makedirs(parent, 0o700, exist_ok=True)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, turn := os.open(parent, os.O_RDONLY))
        fcntl.flock(turn, fcntl.LOCK_EX)
        for entry in os.scandir(parent):
            with contextlib.suppress(OSError):
                stack.callback(os.close, other := os.open(entry, os.O_RDONLY))
                fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(entry)
        claim = os.open(folder := tempfile.mkdtemp(dir=parent), os.O_RDONLY)
        fcntl.flock(claim, fcntl.LOCK_EX)
    return folder, claim


def _lay_out(toolchain: Toolchain, root: str) -> str:
    """What a jail would find in /.stockade, below a folder of the host."""
    for path, text in toolchain.files:
        os.makedirs(os.path.dirname(root + path), exist_ok=True)
        with open(root + path, "w", encoding="utf-8") as file:
            file.write(text.replace(f"= {OURS}/", f"= {root}{OURS}/"))
    for path, target in (*toolchain.links, *toolchain.paths, *toolchain.shared):
        if path.startswith(OURS) and not os.path.lexists(root + path):
            os.makedirs(os.path.dirname(root + path), exist_ok=True)
            os.symlink(root + target if target.startswith(OURS) else target, root + path)
    return root
