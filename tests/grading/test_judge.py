import asyncio
import csv
import subprocess

import pytest
from msgspec.structs import replace

import stockade
from stockade import Checker, Grade, InvalidRequest, Status
from stockade.grading.graders import Grader
from tests.serving import STOCKADE

DOUBLE = "print(2 * int(input()))"
CASES = [("1\n", "2\n"), ("2\n", "4\n"), ("3\n", "6\n")]
NEAR = """
import sys
_, got, answer = (int(open(p).read()) for p in sys.argv[1:4])
sys.exit(abs(got - answer) > 1 and 'far' or 0)
"""
GUESSING = """
import sys
secret = int(open(sys.argv[1]).read())
for _ in range(8):
    guess = int(sys.stdin.readline() or -1)
    if guess == secret:
        print("=", flush=True)
        sys.exit(42)
    if guess < 0: break
    print("<" if secret < guess else ">", flush=True)
open(sys.argv[3] + "judgemessage.txt", "w").write("not found")
sys.exit(43)
"""
SEARCH = """
low, high = 0, 100
while True:
    print(middle := (low + high) // 2)
    if (said := input()) == "=": break
    low, high = (low, middle - 1) if said == "<" else (middle + 1, high)
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def test_each_case_gets_a_verdict_and_its_first_difference(box):
    judgement = box.judge("print(int(input()) + 2)", CASES)
    assert [case.verdict for case in judgement.cases] == [Grade.WRONG_ANSWER, Grade.ACCEPTED, Grade.WRONG_ANSWER]
    assert (judgement.passed, judgement.reason) == (1, "Case 1: Line 1: expected '2', got '3'.")
    assert all(case.peak_memory_bytes > 0 for case in judgement.cases)


def test_it_stops_at_the_first_failure_on_request(box):
    judgement = box.judge("print(2)", CASES * 3, stop_on_failure=True)
    assert [case.verdict for case in judgement.cases] == [Grade.ACCEPTED, Grade.WRONG_ANSWER] + [Grade.SKIPPED] * 7


def test_a_compiled_solution_and_one_that_does_not_compile(box):
    assert box.judge('#include <stdio.h>\nint main() { int n; scanf("%d", &n); printf("%d", 2 * n); }', CASES, "c").ok
    judgement = box.judge("int main( {", CASES, "c")
    assert (judgement.verdict, judgement.score, "error" in judgement.compile.stderr) == (Grade.COMPILE_ERROR, 0, True)


@pytest.mark.parametrize(
    ("code", "options", "verdict"),
    [
        ("while True: pass", {"time_limit": 0.1}, Grade.TIMEOUT),
        ("import time; time.sleep(0.4); print(2)", {"time_limit": 0.2}, Grade.ACCEPTED),
        ("import time; time.sleep(5)", {"time_limit": 9, "timeout_override": 0.2}, Grade.TIMEOUT),
        (
            "import time\nwhile time.process_time() < 0.2: pass\nprint(2)",
            {"time_limit": 0.05, "timeout_override": 9},
            Grade.ACCEPTED,
        ),
        ("x = b'x' * 50_000_000; print(2)", {"memory_limit": 32}, Grade.MEMORY_LIMIT_EXCEEDED),
        ("x = b'x' * 50_000_000; print(2)", {"memory_limit": 32, "memory_override": 128}, Grade.ACCEPTED),
        ("print(2, ' ' * 20_000, 'junk')", {"output_limit": 0.01}, Grade.OUTPUT_LIMIT_EXCEEDED),
        ("print(2); exit(3)", {}, Grade.RUNTIME_ERROR),
    ],
)
def test_limits(box, code, options, verdict):
    assert box.judge(code, CASES[:1], **options).verdict is verdict


def test_a_checker_decides_and_the_answer_stays_out_of_the_solution_s_jail(box):
    judgement = box.judge("import os; assert os.listdir() == ['main.py']; print(3)", CASES, checker=Checker(NEAR))
    assert [(case.passed, case.reason) for case in judgement.cases] == [(True, None), (True, None), (False, "far")]


@pytest.mark.parametrize(
    "checker", [Checker("1 / 0"), Checker("exit(3)"), Checker("", protocol="kattis"), Checker("x", "c")]
)
def test_a_broken_checker_is_never_a_wrong_answer(box, checker):
    assert box.judge(DOUBLE, CASES[:1], checker=checker).verdict is Grade.PROBLEM_ERROR


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        (SEARCH, Grade.ACCEPTED),
        ("while True: print(0); input()", Grade.WRONG_ANSWER),
        ("pass", Grade.WRONG_ANSWER),
        ("1 / 0", Grade.RUNTIME_ERROR),
        ("input()", Grade.TIMEOUT),
    ],
)
def test_an_interactor(box, code, verdict):
    seconds = 0.3 if verdict is Grade.TIMEOUT else 20
    judgement = box.judge(code, [("37", "")], interactor=Checker(GUESSING, protocol="kattis"), timeout_override=seconds)
    assert judgement.verdict is verdict


@pytest.mark.parametrize(("faults", "verdict"), [(2, Grade.ACCEPTED), (3, Grade.INTERNAL_ERROR)])
def test_our_own_fault_is_retried_and_then_reported_as_ours(box, faults, verdict):
    left = iter(range(faults, 0, -1))

    class Unlucky(Grader):
        def run(self, request):
            result = box.run(request)
            return replace(result, status=Status.INTERNAL_ERROR) if request.stdin and next(left, 0) else result

    assert Unlucky().judge(DOUBLE, CASES[:1]).verdict is verdict


def test_every_runner_judges(box, server):
    async def judge():
        async with stockade.AsyncSandbox() as async_box:
            return await async_box.judge(DOUBLE, CASES)

    with stockade.Client(server.url) as client:
        assert client.judge(SEARCH, [("5", "")], interactor=Checker(GUESSING, protocol="kattis")).ok
    assert asyncio.run(judge()).passed == 3


def test_the_route(server):
    cases = [{"input": given, "answer": answer} for given, answer in CASES]
    body = {"language": "python", "code": "print(3)", "cases": cases, "checker": {"language": "python", "code": NEAR}}
    answer = server.http.post("/api/v1/judge", json=body).json()
    assert (answer["verdict"], answer["passed"], answer["cases"][2]["reason"]) == ("WRONG_ANSWER", 2, "far")
    for wrong in ({"cases": []}, {"time_limit": -1}, {"time_limit": 9999}, {"language": "cobol"}):
        assert server.http.post("/api/v1/judge", json=body | wrong).status_code == 422


def test_a_folder_as_windows_saves_it(box, tmp_path):
    files = {"10.IN": "\ufeff5\r\n", "10.Out": "\ufeff10\r\n", "2.in": "1", "2.ans": "2\n", "._2.in": "junk"}
    judgement = box.judge(DOUBLE, write(tmp_path, files | {"problem.toml": "compare = 'exact'"}))
    assert [(case.name, case.passed) for case in judgement.cases] == [("2", True), ("10", True)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no cases"),
        ({"1.in": ""}, "1.in has no answer"),
        ({"problem.toml": "time = 1"}, "unknown field `time`"),
    ],
)
def test_a_faulty_folder_is_named(tmp_path, files, message):
    with pytest.raises(InvalidRequest, match=message):
        stockade.load_problem(write(tmp_path, files))


def test_a_kattis_package(box, tmp_path):
    files = {
        "problem.yaml": "name: Own\nvalidator_flags: float_tolerance 0.1\nlimits:\n  memory: 64\n",
        ".timelimit": "1.5\n",
        "data/sample/1.in": "",
        "data/sample/1.ans": "YES 1.05",
        "data/secret/hard/testdata.yaml": "output_validator_flags: case_sensitive",
        "data/secret/hard/1.in": "",
        "data/secret/hard/1.ans": "YES 1",
    }
    problem = stockade.load_problem(write(tmp_path, files))
    assert (problem.time_limit, problem.memory_limit) == (1.5, 64)
    cases = box.judge("print('yes 1')", problem).cases
    assert [(case.name, case.passed) for case in cases] == [("sample/1", True), ("secret/hard/1", False)]


def test_an_interactive_kattis_package(box, tmp_path):
    files = {
        "problem.yaml": "validation: custom interactive",
        "output_validators/v/v.py": GUESSING,
        "data/secret/1.in": "9",
    }
    assert box.judge(SEARCH, write(tmp_path, files)).ok
    assert box.judge("print(1)", tmp_path).reason == "Case secret/1: not found"


def test_the_command_scores_a_folder_of_submissions(tmp_path):
    write(tmp_path, {"p/1.in": "1", "p/1.ans": "2", "p/2.in": "2", "p/2.ans": "4"})
    write(tmp_path, {"s/=1+1.py": "print(2)", "s/b/main.py": DOUBLE, "s/c/notes.txt": "", "s/d.sh": "exit 1"})
    done = subprocess.run([*STOCKADE, "judge", "s", "p"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert [(row["submission"], row["score"], row["2"]) for row in csv.DictReader(done.stdout.splitlines())] == [
        ("'=1+1.py", "0.5", "WRONG_ANSWER"),
        ("b", "1.0", "ACCEPTED"),
        ("c", "0", "SKIPPED"),
        ("d.sh", "0.0", "RUNTIME_ERROR"),
    ]
    one = subprocess.run([*STOCKADE, "judge", "s/=1+1.py", "p"], cwd=tmp_path, capture_output=True, text=True)
    assert (one.returncode, "WRONG_ANSWER 1/2" in one.stdout) == (1, True)


def test_a_checker_that_needs_more_memory_gets_it_unless_a_ceiling_forbids(box):
    greedy = Checker("x = b'x' * 300_000_000")
    assert box.judge(DOUBLE, CASES[:1], checker=greedy).ok
    with stockade.Sandbox(limits={"ceiling": {"memory_bytes": 64 << 20}}) as small:
        assert small.judge(DOUBLE, CASES[:2], checker=greedy).verdict is Grade.PROBLEM_ERROR


def test_an_entrant_that_is_refused_costs_only_itself_but_a_refused_problem_is_an_error(tmp_path):
    for name, text in {"p/1.in": "", "p/1.ans": "3", "s/ann.py": "print(3)", "s/big.py": "#" * 70_000_000}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [*STOCKADE, "judge", tmp_path / "s", tmp_path / "p"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert [row[:2] for row in csv.reader(table.splitlines())][1:] == [
        ["ann.py", "ACCEPTED"],
        ["big.py", "COMPILE_ERROR"],
    ]
    refused = subprocess.run([*command, "--memory-limit", "9000000"], capture_output=True, text=True, check=False)
    assert (refused.returncode, refused.stdout) == (125, "")
