import pytest
from msgspec.structs import astuple

from stockade import InvalidRequest, Limits, Sandbox

KIB, MIB = 1 << 10, 1 << 20
CEILINGS = {
    "wall_time_ms": 300_000,
    "cpu_time_ms": 60_000,
    "memory_bytes": 4096 * MIB,
    "pids": 1024,
    "open_files": 1024,
    "disk_bytes": 1024 * MIB,
    "output_bytes": 100 * MIB,
}


def test_the_presets(box):
    assert astuple(box.run("").limits) == (5000, 5000, 128 * MIB, 0.5, 32, 256, 16 * MIB, 512 * KIB, None)
    assert astuple(box.run("", preset="benchmark").limits) == (
        30_000,
        2000,
        256 * MIB,
        1,
        64,
        256,
        64 * MIB,
        10 * MIB,
        None,
    )


@pytest.mark.parametrize(("name", "ceiling"), CEILINGS.items())
def test_a_limit_may_reach_its_ceiling_but_not_pass_it(box, name, ceiling):
    result = box.run("", limits=Limits(**{name: ceiling}))
    assert (result.status, getattr(result.limits, name)) == ("SUCCESS", ceiling)
    with pytest.raises(InvalidRequest, match=rf"{ceiling + 1} is above .* {ceiling} .*limits\.ceiling\.{name}"):
        box.run("", limits=Limits(**{name: ceiling + 1}))


@pytest.mark.parametrize("cores", [100_000, float("inf"), float("nan"), 0, -1])
def test_cores_that_the_host_cannot_give_are_refused(box, cores):
    with pytest.raises(InvalidRequest, match="cpu_cores"):
        box.run("", limits=Limits(cpu_cores=cores))


@pytest.mark.parametrize("name", CEILINGS)
@pytest.mark.parametrize("value", [0, "1", 1e4 + 0.5, True])
def test_a_limit_that_is_no_positive_integer_is_refused(box, name, value):
    with pytest.raises(InvalidRequest, match=name):
        box.run("", limits=Limits(**{name: value}))


@pytest.mark.parametrize(("wall_ms", "cpu_ms"), [(2000, 2000), (200_000, 60_000)])
def test_cpu_time_is_derived_from_the_wall_time_and_capped(box, wall_ms, cpu_ms):
    assert box.run("", limits=Limits(wall_time_ms=wall_ms)).limits.cpu_time_ms == cpu_ms


def test_a_floor_raises_a_default_and_a_ceiling_caps_it_but_neither_moves_the_callers_limit():
    with Sandbox(limits={"default": {"pids": 4}, "ceiling": {"wall_time_ms": 4000}}) as box:
        assert box.run("", "python").limits.pids == 4
        node = box.run("console.log(1)", "javascript")
        assert (node.stdout, node.limits.pids, node.limits.wall_time_ms) == ("1\n", 16, 4000)
        assert box.run("", "javascript", limits=Limits(pids=12)).limits.pids == 12


@pytest.mark.parametrize("language", ["python", "javascript", "bash"])
@pytest.mark.parametrize(
    "least",
    [{"memory_bytes": 4 * MIB}, {"pids": 1}, {"open_files": 8}, {"disk_bytes": 4 * KIB}, {"wall_time_ms": 1}],
    ids=str,
)
def test_the_least_limits_are_never_our_fault(box, language, least):
    assert (
        box.run(
            "true" if language == "bash" else "1", language, limits=Limits(**{"wall_time_ms": 1000, **least})
        ).status
        != "INTERNAL_ERROR"
    )
