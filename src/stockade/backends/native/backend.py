"""The native backend: a template for each root, and a pool of jails forked from them."""

import asyncio
import functools
import math
import os
import resource

from stockade.backends.native import seccomp
from stockade.backends.native.cgroup_tree import CgroupTree
from stockade.backends.native.host_uids import HostUids
from stockade.backends.native.inside.lockdown import NO_PROFILE
from stockade.backends.native.inside.plans import JailPlan, TemplatePlan
from stockade.backends.native.jail import NativeJail
from stockade.backends.native.root import plan_root
from stockade.backends.native.template import PATIENCE_S, Template
from stockade.backends.pool import Pool
from stockade.backends.protocol import Forked, Jail, JailFailed, JailSpec, StartedAhead, Toolchain, Unsuitable
from stockade.host import cgroups, core_dumps, remedies
from stockade.model.errors import HostError
from stockade.settings import Settings

_Kind = tuple[Toolchain, Forked | None]

_TIDY_EVERY_S = 5
_MOST_TEMPLATES = 24
_MOST_INHERITED = 0.7  # of the memory limit; nearer to it, the estimate would decide the verdict
_EXEC_KEY = int.from_bytes(os.urandom(8)) >> 1 | 1
_REFUSED_BY_HOST = ("[Errno 1] ", "[Errno 13] ", "[Errno 28] unshare", "[Errno 38] ")


class NativeBackend:
    name = "native"

    def __init__(self, settings: Settings, runtime_dir: str) -> None:
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._cgroups = CgroupTree(settings.cgroup)
        self._uids = HostUids(runtime_dir, settings.first_host_uid) if os.geteuid() == 0 else None
        self._templates: dict[_Kind, Template] = {}
        self._successors: dict[_Kind, Template] = {}
        self._living: set[asyncio.Task[None]] = set()
        self._pool = Pool(self._make, settings.waiting_jails)
        self._tidying = self._loop.call_later(_TIDY_EVERY_S, self._tidy)

    async def jail(self, spec: JailSpec) -> Jail:
        if not spec.once:
            return await self._pool.take(spec)
        kind = _kind(spec)
        is_new = kind not in self._templates or self._templates[kind].retired
        jail = await self._make(spec, True)
        if is_new:
            jail.template.retire()
        return jail

    async def close(self) -> None:
        self._tidying.cancel()
        await self._pool.close()
        for template in (*self._templates.values(), *self._successors.values()):
            template.retire()
        await asyncio.gather(*self._living)
        self._cgroups.close()
        if self._uids:
            self._uids.close()

    async def _make(self, spec: JailSpec, awaited: bool) -> NativeJail:
        try:
            return await self._fork(spec, awaited)
        except JailFailed:
            pass  # the template may have just died, and the next try gets a new one
        try:
            return await self._fork(spec, awaited)
        except JailFailed as error:
            if NO_PROFILE in str(error):
                raise HostError(
                    f"{NO_PROFILE}: {self._settings.apparmor_profile}. Load it with apparmor_parser --replace, "
                    "on a kernel with AppArmor (setting: apparmor_profile)"
                ) from None
            if any(sign in str(error) for sign in _REFUSED_BY_HOST):
                raise HostError(f"cannot build a jail: {error}. {remedies.for_namespaces()}") from None
            raise

    async def _fork(self, spec: JailSpec, awaited: bool) -> NativeJail:
        template = self._template(_kind(spec))
        seat, uid = template.take_seat(), None
        try:
            await asyncio.shield(template.started)
            if template.inherited_bytes > spec.memory_bytes * _MOST_INHERITED:
                raise Unsuitable("the preloaded modules take most of the memory limit")
            uid = self._uids.take() if self._uids else None
            plan = JailPlan(
                seat=seat,
                host_uid=uid,
                cgroup_v2=self._cgroups.v2,
                rehearse=not awaited,
                apparmor_profile=self._settings.apparmor_profile,
                **_plan_fields(spec),
            )
            cgroup = self._cgroups.create(spec, template.inherited_bytes)
            jail = NativeJail(template, plan, cgroup, functools.partial(self._jail_gone, spec))
        except BaseException:
            self._give_back(template, seat, uid)
            raise
        try:
            async with asyncio.timeout(PATIENCE_S):
                await jail.prepare()
        except BaseException as error:
            jail.close()
            if isinstance(error, TimeoutError):
                template.retire()
                raise JailFailed(f"no jail was ready after {PATIENCE_S} s") from None
            raise
        return jail

    def _jail_gone(self, spec: JailSpec, jail: NativeJail) -> None:
        self._give_back(jail.template, jail.plan.seat, jail.plan.host_uid)
        self._pool.run_ended(spec)

    def _give_back(self, template: Template, seat: int, uid: int | None) -> None:
        template.give_back(seat)
        if self._uids and uid is not None:
            self._uids.give_back(uid)

    def _template(self, kind: _Kind) -> Template:
        """The template to fork from. A worn one serves until its successor has started."""
        current, successor = self._templates.get(kind), self._successors.get(kind)
        if current and not current.retired and not (successor and successor.started.done()):
            if current.worn and not successor:
                self._successors[kind] = self._launch(kind)
            return current
        if current:
            current.retire()
        elif len(self._templates) >= _MOST_TEMPLATES:
            oldest = next(iter(self._templates))
            self._templates.pop(oldest).retire()
            if heir := self._successors.pop(oldest, None):
                heir.retire()
        self._successors.pop(kind, None)
        self._templates[kind] = successor if successor and not successor.retired else self._launch(kind)
        return self._templates[kind]

    def _launch(self, kind: _Kind) -> Template:
        toolchain, forked = kind
        plan = TemplatePlan(
            **plan_root(toolchain, self._settings.rootfs_dir, self._settings.data_folder)._asdict(),
            allow_list=seccomp.allow_list(),
            python=forked and forked.python,
            preload=list(forked.preload) if forked else [],
            heavy=list(forked.heavy) if forked else [],
            stack_bytes=_capped(resource.RLIMIT_STACK, self._settings.limits.ceiling.memory_bytes or 0),
            env=dict(forked.env) if forked else {},
            core_bytes=core_dumps.limit_bytes(),
            last_capability=int(cgroups.read("/proc/sys/kernel/cap_last_cap")),
        )
        template = Template(plan, on_death=lambda _: self._pool.tidy(_is_stale))
        self._living.add(template.gone)
        template.gone.add_done_callback(self._living.discard)
        return template

    def _tidy(self) -> None:
        self._tidying = self._loop.call_later(_TIDY_EVERY_S, self._tidy)
        for kind, template in self._templates.items():
            if template.worn and kind not in self._successors:
                template.retire()  # a busy one has a successor; an idle one comes back only if jails wait for it
        self._pool.tidy(_is_stale)


def _kind(spec: JailSpec) -> _Kind:
    return spec.toolchain, spec.warm if isinstance(spec.warm, Forked) else None


def _is_stale(jail: NativeJail) -> bool:
    return jail.template.retired


@functools.lru_cache(maxsize=64)
def _plan_fields(spec: JailSpec) -> dict[str, object]:
    ahead = spec.warm if isinstance(spec.warm, StartedAhead) else StartedAhead(argv=(), env=())
    # Our own exec wipes the key from the jail. A forked Python keeps its memory, and so never gets one.
    exec_key = 0 if spec.on_exec == "allow" or isinstance(spec.warm, Forked) else _EXEC_KEY
    return {
        "disk_bytes": spec.disk_bytes,
        "cpus": math.ceil(spec.cpu_cores),
        "rlimits": _rlimits(spec),
        "stack_bytes": _capped(resource.RLIMIT_STACK, spec.memory_bytes),
        "tripwires": seccomp.tripwires(
            spec.toolchain.probed_sockets, spec.toolchain.hide_affinity, spec.on_exec, exec_key
        ),
        "exec_key": exec_key,
        "soft_network": spec.soft_network,
        "streams": 3 + spec.channel,
        "get_ready": spec.get_ready,
        "ahead_argv": list(ahead.argv),
        "ahead_env": dict(ahead.env),
    }


def _rlimits(spec: JailSpec) -> list[tuple[int, int, int]]:
    """The small fixed ones bound what the kernel counts for a whole UID, or would let a run outrank others."""
    wanted = {
        resource.RLIMIT_NOFILE: spec.open_files,
        resource.RLIMIT_STACK: spec.memory_bytes,
        resource.RLIMIT_SIGPENDING: 1024,
        resource.RLIMIT_MEMLOCK: 65_536,
        resource.RLIMIT_NICE: 0,
        resource.RLIMIT_RTPRIO: 0,
    }
    return [(kind, _capped(kind, value), _capped(kind, value)) for kind, value in wanted.items()]


def _capped(kind: int, value: int) -> int:
    _, ours = resource.getrlimit(kind)
    return value if ours == resource.RLIM_INFINITY else min(value, ours)
