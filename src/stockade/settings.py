"""Every setting, read from flags, then the environment, then `stockade.toml`."""

import functools
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta, Struct

from stockade.model.errors import InvalidSettings
from stockade.model.limits import GIB, KIB, MIB, Limits
from stockade.model.request import Policy

T = TypeVar("T")

_hints = functools.cache(get_type_hints)

Path = Annotated[str, Meta(min_length=1)]

# These keep the names that deployments already use. Every other variable is STOCKADE_ and the setting's name.
_PLAIN_VARIABLES: dict[tuple[str, ...], str] = {
    ("port",): "PORT",
    ("postgres_url",): "POSTGRES_URL",
    ("redis_url",): "REDIS_URL",
    ("rootfs_dir",): "ROOTFS_DIR",
    ("runtime",): "SANDBOX_RUNTIME",
}


class LimitSettings(Struct, frozen=True, forbid_unknown_fields=True):
    default: Limits = Limits(
        wall_time_ms=5_000,
        memory_bytes=128 * MIB,
        cpu_cores=0.5,
        pids=32,
        open_files=256,
        disk_bytes=16 * MIB,
        output_bytes=512 * KIB,
    )
    benchmark: Limits = Limits(
        wall_time_ms=30_000,
        cpu_time_ms=2_000,
        memory_bytes=256 * MIB,
        cpu_cores=1,
        pids=64,
        open_files=256,
        disk_bytes=64 * MIB,
        output_bytes=10 * MIB,
    )
    interactive: Limits = Limits(
        wall_time_ms=60_000,
        memory_bytes=1 * GIB,
        cpu_cores=1,
        pids=128,
        open_files=1_024,
        disk_bytes=256 * MIB,
        output_bytes=1 * MIB,
    )
    compile: Limits = Limits(
        wall_time_ms=30_000,
        cpu_time_ms=20_000,
        memory_bytes=1 * GIB,
        cpu_cores=1,
        pids=128,
        open_files=1_024,
        disk_bytes=256 * MIB,
        output_bytes=64 * KIB,
    )
    ceiling: Limits = Limits(
        wall_time_ms=300_000,
        cpu_time_ms=60_000,
        memory_bytes=4 * GIB,
        pids=1_024,
        open_files=1_024,
        disk_bytes=1 * GIB,
        output_bytes=100 * MIB,
    )


class Quota(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What one tenant of the service may use. docs/service.md has the defaults."""

    runs_per_minute: Annotated[float, Meta(ge=0.001, le=1e9)] | None = None
    burst: Annotated[int, Meta(ge=1)] | None = None
    concurrent_runs: Annotated[int, Meta(ge=1)] | None = None
    cpu_seconds_per_day: Annotated[float, Meta(gt=0, le=1e12)] | None = None
    queued_jobs: Annotated[int, Meta(ge=0)] | None = None
    sessions: Annotated[int, Meta(ge=0)] | None = None
    session_memory_bytes: Annotated[int, Meta(ge=1)] | None = None
    ceiling: Limits | None = None
    policy: Literal["default", "strict"] | None = None


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """See docs/configuration.md for what each one means."""

    backend: Literal["native", "docker", "wasm"] = "native" if sys.platform == "linux" else "docker"
    image: str | None = None
    runtime: str | None = None
    apparmor_profile: str | None = None
    allow_unjailed_wasm: bool = False
    limits: LimitSettings = LimitSettings()
    policy: Policy = "default"
    slots: Annotated[int, Meta(ge=1, le=4096)] | None = None
    supervisors: Annotated[int, Meta(ge=1, le=256)] | None = None
    warm: bool = True
    waiting_jails: Annotated[int, Meta(ge=0, le=256)] = 16

    rootfs_dir: Path | None = None
    languages_dir: Path | None = None
    toolchains: dict[str, Path] = {}
    packages: dict[str, Path] = {}
    session_data: dict[Annotated[str, Meta(pattern=r"^\w[\w.-]*$(?!\n)")], Path] = {}
    session_idle_s: Annotated[float, Meta(gt=0, le=1e9)] = 900
    compile_cache_bytes: Annotated[int, Meta(ge=0)] = 1 * GIB
    data_dir: Path | None = None
    runtime_dir: Path | None = None
    cgroup: str | None = None
    first_host_uid: Annotated[int, Meta(ge=1000, lt=2**32 - 2**17)] = 0x7000_0000

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8080
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    max_body_bytes: Annotated[int, Meta(ge=KIB)] = 128 * MIB
    slot_wait_ms: Annotated[int, Meta(ge=0)] = 3_000
    allowed_origins: list[str] = []
    postgres_url: str | None = None
    redis_url: str | None = None
    quota: Quota = Quota(queued_jobs=100_000, sessions=256)
    tenants: dict[str, Quota] = {}
    audit_code: bool = False
    audit_output: bool = False
    log_runs: bool = True
    local_runs: bool = True
    job_expiry_s: Annotated[int, Meta(ge=1, le=10**9)] = 86_400
    webhook_networks: list[str] = []
    unlimited_memory_bytes: Annotated[int, Meta(ge=4 * MIB)] = 1 * GIB
    piston_output_bytes: Annotated[int, Meta(ge=1)] = 1 * KIB

    @property
    def data_folder(self) -> str:
        shared = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
        return self.data_dir or os.path.join(shared, "stockade")


def load_settings(**flags: Any) -> Settings:
    """Read the settings. A flag of None counts as not given."""
    named = os.environ.get("STOCKADE_CONFIG")
    file = named or "stockade.toml"
    sources = [
        (file, read_toml(file) if named or os.path.exists(file) else {}),
        *_environment(),
        ("the arguments", msgspec.to_builtins({k: v for k, v in flags.items() if v is not None}, enc_hook=os.fspath)),
    ]
    values = msgspec.to_builtins(settings := Settings())
    for origin, given in sources:
        if given:
            values = _merged(values, given)
            settings = parse(values, Settings, origin)
            if origin == file and not named:
                _refuse_local_programs(settings)
    return _with_absolute_paths(settings)


def read_toml(path: str) -> dict[str, Any]:
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise InvalidSettings(f"cannot read {path} as TOML in UTF-8: {error}") from None


def parse(values: Mapping[str, Any], kind: type[T], origin: str) -> T:
    """Check values from a file or the environment. An unknown key's error names the nearest known one."""
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        import difflib

        known = [".".join(key) for key, _ in _fields(kind)]
        for key in _unknown_keys(values, kind):
            nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)[0]
            raise InvalidSettings(f"{origin}: unknown key {key!r}; the nearest known one is {nearest!r}") from None
        message = str(error).replace("`$.", "`")
        for path, hint in _fields(kind):
            if get_origin(hint) is Literal and message.endswith(f"`{'.'.join(path)}`"):
                message += f"; it takes {', '.join(get_args(hint))}"
        raise InvalidSettings(f"{origin}: {message}") from None


def _refuse_local_programs(settings: Settings) -> None:
    """A `stockade.toml` that nobody named may have come with a stranger's code, and these would run on the host."""
    paths = {"rootfs_dir": settings.rootfs_dir, "languages_dir": settings.languages_dir}
    for table in ("toolchains", "packages"):
        paths |= {f"{table}.{name}": path for name, path in getattr(settings, table).items()}
    if settings.data_dir and os.path.lexists(os.path.expanduser(f"{settings.data_dir}/packages")):
        paths["data_dir"] = settings.data_dir

    def lies_here(path: str) -> bool:
        return os.path.join(os.path.realpath(path), "").startswith(os.path.join(os.getcwd(), ""))

    given = {name: os.path.expanduser(path) for name, path in paths.items() if path}
    local = [name for name, path in given.items() if not os.path.isabs(path) or lies_here(path)]
    local += ["allow_unjailed_wasm"] * settings.allow_unjailed_wasm
    if local and not lies_here(os.path.expanduser("~")):
        raise InvalidSettings(
            f"stockade.toml: {local[0]} would let files of this folder run outside a jail. "
            "If you trust the folder, set STOCKADE_CONFIG=stockade.toml"
        )


def _table_type(hint: Any) -> Any:
    """The struct that a field holds, optional or not; None for a plain value."""
    options = (hint, *hint.__args__) if type(None) in getattr(hint, "__args__", ()) else (hint,)
    return next((option for option in options if hasattr(option, "__struct_fields__")), None)


def _fields(kind: type, prefix: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, hint in _hints(kind).items():
        yield (*prefix, name), hint
        if table := _table_type(hint):
            yield from _fields(table, (*prefix, name))


def _unknown_keys(values: Mapping[str, Any], kind: type, prefix: str = "") -> Iterator[str]:
    hints = _hints(kind)
    for name, value in values.items():
        if name not in hints:
            first_inner = f".{next(iter(value))}" if isinstance(value, dict) and value else ""
            yield prefix + name + first_inner
        elif isinstance(value, dict) and (table := _table_type(hints[name])):
            yield from _unknown_keys(value, table, f"{prefix}{name}.")


def _environment() -> Iterator[tuple[str, dict[str, Any]]]:
    """Each variable that names a setting, and the table that it stands for."""
    for key, hint in _fields(Settings):
        variable = _PLAIN_VARIABLES.get(key) or "_".join(["stockade", *key]).upper()
        origin = getattr(hint, "__origin__", None)
        if origin is dict:
            for name, text in os.environ.items():
                if name.startswith(variable + "_") and text:
                    yield name, _nested((*key, name.removeprefix(variable + "_").lower()), text)
        elif text := os.environ.get(variable, "").strip():
            yield variable, _nested(key, [part.strip() for part in text.split(",")] if origin is list else text)


def _nested(key: tuple[str, ...], value: Any) -> dict[str, Any]:
    return {key[0]: _nested(key[1:], value) if key[1:] else value}


def _merged(base: dict[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(name), dict)
        merged[name] = _merged(base[name], value) if both_tables else value
    return merged


def _with_absolute_paths(settings: Settings) -> Settings:
    """The supervisor has another working folder, and the caller's may change."""

    def absolute(path: str) -> str:
        return os.path.abspath(os.path.expanduser(path))

    folders: dict[str, Any] = {
        name: absolute(path)
        for name in settings.__struct_fields__
        if name.endswith("_dir")
        if (path := getattr(settings, name))
    }
    for table in ("toolchains", "packages", "session_data"):
        folders[table] = {name: absolute(path) for name, path in getattr(settings, table).items()}
    return msgspec.structs.replace(settings, **folders)
