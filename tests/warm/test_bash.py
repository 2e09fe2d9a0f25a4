"""A script cannot tell a Bash that was started ahead from `bash main.sh`."""

import pytest

CASES = {
    "names and flags": 'echo "$_ $0 $# $- $? $$ $SHLVL $LINENO ${BASH_SOURCE[@]} ${FUNCNAME[@]} $BASHOPTS $SHELLOPTS"',
    "environment": "env | sort",
    "variables and functions": ":; compgen -v; compgen -A function; trap -p; hash",
    "descriptors": "ls /proc/$$/fd; echo >&3",
    "return is an error": "return 3; echo $?",
    "a call stack": "f() { caller 0; echo ${FUNCNAME[@]} ${BASH_LINENO[@]}; }; f a",
    "syntax error": "echo 1\nif then",
    "unknown command": "set -e\nabsent\necho no",
    "exit trap": "trap 'echo bye' EXIT; exit 4",
    "signal": "kill -TERM $$",
    "another bash": "echo 'echo inner $SHLVL' > inner.sh; bash inner.sh; bash -c 'echo $BASH_ENV.'",
    "shebang, BOM and CRLF": "\ufeff#!/bin/bash\r\necho 1\r\n",
}


@pytest.mark.parametrize("name", CASES)
def test_warm_equals_cold(same, name):
    same(CASES[name], "bash")


def test_stdin_and_files(same):
    assert same("read a; . ./lib.sh; echo $a $b", "bash", stdin="in\n", files={"lib.sh": "b=5"}).stdout == "in 5\n"


def test_arguments_arrive(box):
    assert box.run('printf "[%s]" "$@"', "bash", args=["é", "", "a b"]).stdout == "[é][][a b]"


def test_the_clock_starts_with_the_script(box):
    box.run("sleep 2.1", "bash")
    result = box.run("echo $SECONDS", "bash")
    assert result.warm
    assert int(result.stdout) <= result.wall_time_ms // 1000 + 1
