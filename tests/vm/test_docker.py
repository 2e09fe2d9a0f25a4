"""The Docker backend on cgroup v2, and under AppArmor."""

from tests.docker import images

CHECK = """
import subprocess, stockade
from tests.docker.daemon import docker, running_daemon
subprocess.run(["apparmor_parser", "--replace", "deploy/apparmor/stockade-jail"], check=True)
with running_daemon("/tmp"):
    assert docker("info", "--format={{{{.CgroupVersion}}}}").stdout == "2\\n"
    docker("load", "--input", "{archive}")
    code = "print(open('/proc/self/attr/current').read()); open('a', 'w'); open('/proc/self/timerslack_ns', 'w')"
    with stockade.Sandbox(backend="docker", apparmor_profile="stockade-jail", waiting_jails=0) as box:
        result = box.run(code, limits=dict(wall_time_ms=120000, cpu_cores=1))
    assert result.stdout.strip() == "stockade-jail (enforce)", result
    assert result.stderr.strip().endswith("Permission denied: '/proc/self/timerslack_ns'"), result
    # Every layer, and the suite in the language that has the fewest containers to emulate.
    subprocess.run(["stockade", "image", "check", "stockade:minimal", "-l", "bash"], check=True)
"""


def test_a_container_is_under_the_profile_and_the_minimal_image_passes_its_check(plain_guest):
    script = CHECK.format(archive=images.built("minimal") / "image.tar")
    assert plain_guest.check(f"python - <<'END'\n{script}\nEND").endswith("The image is fit for use.\n")
