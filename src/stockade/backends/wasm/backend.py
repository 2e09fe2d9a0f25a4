"""The wasm backend: native jails where the host can make them, and else plain processes if those are allowed."""

import asyncio
import logging

from stockade.backends.protocol import Backend, Jail, JailSpec, Toolchain
from stockade.backends.wasm.unjailed import UnjailedBackend
from stockade.model.errors import HostError
from stockade.model.limits import MIB
from stockade.settings import Settings

_TRIAL = JailSpec(
    toolchain=Toolchain(), memory_bytes=32 * MIB, cpu_cores=1, pids=8, open_files=32, disk_bytes=MIB, once=True
)
_log = logging.getLogger(__name__)


class WasmBackend:
    """It chooses once, so a host that has made a jail never goes on without one."""

    def __init__(self, settings: Settings, runtime_dir: str) -> None:
        self.name = "wasm"
        self._settings = settings
        self._runtime_dir = runtime_dir
        self._choosing = asyncio.Lock()
        self._chosen: Backend | None = None

    async def jail(self, spec: JailSpec) -> Jail:
        async with self._choosing:
            self._chosen = self._chosen or await self._choose()
        return await self._chosen.jail(spec)

    async def close(self) -> None:
        if self._chosen:
            await self._chosen.close()

    async def _choose(self) -> Backend:
        try:
            return await self._proven_native()
        except HostError as error:
            if self._settings.apparmor_profile:  # a layer that was asked for by name is never left out
                raise
            if not self._settings.allow_unjailed_wasm:
                raise HostError(
                    f"{error}\nTo run with WebAssembly as the only boundary, set STOCKADE_ALLOW_UNJAILED_WASM=true."
                ) from None
            _log.warning("WebAssembly runs without a native jail around it, as backend wasm-unjailed: %s", error)
            unjailed = UnjailedBackend(self._settings, self._runtime_dir, str(error))
            self.name = unjailed.name
            return unjailed

    async def _proven_native(self) -> Backend:
        from stockade.backends.native.backend import NativeBackend

        native = NativeBackend(self._settings, self._runtime_dir)
        try:
            (await native.jail(_TRIAL)).close()
        except BaseException:
            await native.close()
            raise
        return native
