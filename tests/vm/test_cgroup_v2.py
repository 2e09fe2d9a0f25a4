"""Where jails go on cgroup v2 when there is no systemd to ask."""

import json

import pytest

from tests.vm.scripts import LIBRARY_45, PATIENT, RUN_45, alone_in, fix_command, outcomes, python, stockade_run


@pytest.fixture
def cgroup(plain_guest):
    return plain_guest.check("mktemp -d /sys/fs/cgroup/test-XXXXXX").strip()


def below(guest, cgroup):
    return guest.check(f"find {cgroup} -mindepth 1 -type d -printf '%P\\n'").split()


def test_root_in_the_root_cgroup_has_every_layer_while_swap_is_on(plain_guest):
    plain_guest.check("echo 256M >/sys/block/zram0/disksize; mkswap /dev/zram0; swapon /dev/zram0")
    report = plain_guest.check(PATIENT + "stockade doctor --json --language bash; swapoff /dev/zram0")
    assert outcomes(report)["swap"] == "ok"
    assert "no swap" not in report
    assert not [name for name in below(plain_guest, "/sys/fs/cgroup") if "stockade" in name]


def test_root_alone_in_a_cgroup_leaves_it_as_it_was(plain_guest, cgroup):
    assert plain_guest.check(alone_in(cgroup, RUN_45)) == "45\n"
    assert below(plain_guest, cgroup) == []
    plain_guest.check(alone_in(cgroup, "true"))


def test_a_privileged_container_with_a_shell_works_after_its_remedy(plain_guest, cgroup):
    """Its root cgroup is not the true root, and holds the shell."""
    container = "unshare --cgroup --mount bash -ec 'umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; . $0'"
    script = f"""
        cat >/tmp/container <<'END'
        {RUN_45} 2>/tmp/refusal && exit 1
        $(sed 's/.*run: //' /tmp/refusal) --language bash >/dev/null
        {LIBRARY_45}\nEND
        {container} /tmp/container
    """
    assert plain_guest.check(PATIENT + script, cgroup=cgroup) == "45\n"
    assert "Other processes share this cgroup" in plain_guest.check("cat /tmp/refusal")


def test_a_user_alone_in_a_delegated_cgroup_serves(plain_guest):
    subtree = plain_guest.delegate_cgroup()
    ask = python("""
import json, re, time, urllib.request
while not (url := re.search(r"http://127.0.0.1:\\d+", open("/tmp/serve.log").read())):
    time.sleep(0.5)
body = json.dumps({"language": "python", "code": "print(45)"}).encode()
request = urllib.request.Request(url[0] + "/api/v1/execute", body, {"Content-Type": "application/json"})
print(json.load(urllib.request.urlopen(request))["stdout"], end="")
""")
    script = f"""
        mkdir {subtree}/service
        echo '+cpu +memory +pids' >{subtree}/cgroup.subtree_control
        {alone_in(f"{subtree}/service", "stockade serve --port 0")} 2>/tmp/serve.log &
        {ask}
        kill $!; wait $!
    """
    assert plain_guest.check(PATIENT + script, "tester", cgroup=f"{subtree}/shell") == "45\n"
    assert below(plain_guest, f"{subtree}/service") == []


def test_the_library_uses_a_named_subtree_and_stays_where_it_is(plain_guest):
    subtree = plain_guest.delegate_cgroup()
    assert plain_guest.check(f"STOCKADE_CGROUP={subtree} {LIBRARY_45}", "tester", cgroup=f"{subtree}/shell") == "45\n"
    assert below(plain_guest, subtree) == ["shell"]


def test_a_user_outside_the_named_subtree_is_told_to_start_below_it(plain_guest):
    outcome = plain_guest.run(f"STOCKADE_CGROUP={plain_guest.delegate_cgroup()} {RUN_45}", "tester")
    assert (outcome.exit_code, outcome.stdout) == (125, "")
    assert "start Stockade in a cgroup below it" in outcome.stderr


def test_a_kill_by_an_outer_memory_limit_is_our_fault(plain_guest, cgroup):
    plain_guest.check(f"echo 96M >{cgroup}/memory.max")
    hog = stockade_run("data = b'x' * (200 << 20)", "--json --memory 512M")
    result = json.loads(plain_guest.run(alone_in(cgroup, hog)).stdout)
    assert result["status"] == "INTERNAL_ERROR"
    assert "the host ran out of memory" in result["reason"]


def test_no_core_dump_reaches_a_piped_handler(plain_guest):
    crashes = python("""
import stockade
lower = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\\n"
programs = [("python", "import os; os.abort()"), ("python", lower + "import os; os.abort()")]
for language, code in [*programs, ("bash", "kill -ABRT $$"), ("bash", "ulimit -c 0; kill -ABRT $$")]:
    print(stockade.run(code, language).signal)
""")
    script = f"""
        printf '#!/bin/sh\\necho $1 >>/tmp/dumps\\n' >/tmp/handler; chmod +x /tmp/handler
        echo '|/tmp/handler %s' >/proc/sys/kernel/core_pattern
        echo 1 >/proc/sys/kernel/core_pipe_limit
        {crashes}
        sh -c 'ulimit -c 0; kill -SEGV $$' || true
        echo core >/proc/sys/kernel/core_pattern
        cat /tmp/dumps
    """
    assert plain_guest.check(PATIENT + script).split() == ["SIGABRT"] * 4 + ["11"]


def test_a_hard_core_limit_of_0_is_refused_only_with_a_piped_handler(plain_guest):
    subtree = plain_guest.delegate_cgroup()
    script = f"""
        export STOCKADE_CGROUP={subtree}
        ulimit -c 0
        {RUN_45}
        sudo sysctl -q kernel.core_pattern='|/bin/true'
        {RUN_45} 2>&1 || true
        sudo sysctl -q kernel.core_pattern=core
    """
    ran, refused = plain_guest.check(script, "tester", cgroup=f"{subtree}/shell").splitlines()
    assert ran == "45"
    assert "sudo prlimit --pid $$ --core=0:1" in refused


def test_the_printed_command_gives_a_user_a_cgroup_and_user_namespaces(plain_guest):
    plain_guest.check("sysctl user.max_user_namespaces=0 kernel.unprivileged_userns_clone=0")
    before = plain_guest.run("stockade doctor", "tester")
    assert before.exit_code == 1
    assert "No cgroup is delegated" in before.stdout
    assert "User namespaces are turned off" in before.stdout
    after = plain_guest.check(f"{PATIENT}{fix_command(before.stdout)}\n{LIBRARY_45}", "tester")
    assert after.endswith("Every layer holds on this host.\n45\n")
    assert "Checking as tester" in after
    plain_guest.check("sysctl user.max_user_namespaces=0; sysctl -p /etc/sysctl.d/*stockade*; unshare --user true")


def test_the_apparmor_profile_holds_for_templates_and_not_for_python(plain_guest):
    """This kernel has no such restriction, and its parser no `userns` rule, so the one is staged and the other cut."""
    allow = python("""
import pwd
from stockade.doctor.fixes import user_namespaces
print(*user_namespaces.allow(pwd.getpwnam("tester")))
""")
    plain_guest.check(f"""
        mkdir /tmp/parser
        echo 'grep -v -e ^abi -e userns, "$2" | /usr/sbin/apparmor_parser "$1"' >/tmp/parser/script
        (echo '#!/bin/sh'; cat /tmp/parser/script) | install /dev/stdin /tmp/parser/apparmor_parser
        PATH=/tmp/parser:$PATH unshare --mount bash -e <<'END'
        mount -t tmpfs tmpfs /proc/sys/kernel
        echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
        {allow}\nEND
    """)
    subtree = plain_guest.delegate_cgroup()
    label = "print(open('/proc/self/attr/current').read().strip())"
    script = (
        f"{python(label)}; STOCKADE_CGROUP={subtree} {stockade_run(label)}; stat -c %U:%a /usr/local/libexec/stockade/*"
    )
    lines = plain_guest.check(script, "tester", cgroup=f"{subtree}/shell").splitlines()
    assert lines == ["unconfined", "stockade (unconfined)", "root:750"]
