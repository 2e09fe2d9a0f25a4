import contextlib
import gzip
import itertools
import json
import signal
import subprocess
import textwrap

import pytest

import stockade
from stockade import Grade, InvalidRequest
from stockade.grading.report import html_report
from stockade.grading.scores import pass_at_k
from tests.grading.data_sets import FOREIGN, HUMANEVAL, RIGHT, WRONG
from tests.serving import STOCKADE, running_server
from tests.waiting import wait_until

SAMPLES = [{"task_id": "Own/0", "completion": text} for text in (RIGHT, WRONG, WRONG, "    return 1 / 0")]
WHOLE = "def total(xs):\n    return sum(xs)\n"


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    "completion",
    [
        f"Here:\n```python\n{WHOLE}```\nUse it so:\n```python\nprint(total([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]))\n```",
        f"```\r\n{WHOLE}```".replace(":\n", ":\r\n"),
        f"```Python\n{RIGHT}",
        f"Here it is: ```python\n{WHOLE}```\nThat is all.",
        f"{RIGHT}```\nThat adds them up.",
        f'    """\n```\nan example\n```\n    """\n{RIGHT}',
        f"{RIGHT}```\nUse it so:\n```python\nprint(total([1,",
        f"Here:\n```\n{WHOLE}",
        f"1. Write:\n    ```python\n{textwrap.indent(WHOLE, '    ')}    ```\n",
        f"````python\n{WHOLE}text = '''\n```\n'''\n````",
        f'<think>\nA docstring starts with """.\n```python\ndef total(xs):\n</think>\n\n```python\n{WHOLE}```',
        f"<think>Add them.</think>\n{WHOLE}",
        f"{RIGHT}assert len('</think>') == 8",
        f"```python\nfrom __future__ import annotations\n{WHOLE}```",
    ],
)
def test_fences_are_stripped(box, completion):
    assert box.reward(completion, HUMANEVAL) == 1


def test_a_program_that_is_corrected_and_then_explained_is_the_one_that_runs(box):
    blocks = "print(int(input()) + 1)  # a first try, and the longest", "print(2 * int(input()))", "n = int(input())"
    reply = "".join(f"So:\n```python\n{block}\n```\n" for block in blocks)
    assert box.reward(reply, {"inputs": ["4\n"], "outputs": ["8\n"]}) == 1


REPLIES = {
    "cpp": 'int twice(int n) {\n    return string(n, 0).size() * FACTOR;\n}\nint main() {\n    puts("4");\n}',
    "java": "public class Solution {\n    public int twice(int n) { return List.of(FACTOR * n).get(0); }\n}\n"
    "public class Main {\n    public static void main(String[] args) {}\n}",
    "go": "package main\n\nfunc Twice(n int) int {\n    return FACTOR * n\n}\n\nfunc main() {\n    fmt.Println(4)\n}",
    "rust": 'fn twice(n: i32) -> i32 {\n    FACTOR * n\n}\n\nfn main() {\n    println!("4");\n}',
}


@pytest.mark.parametrize("language", REPLIES)
def test_a_reply_may_have_its_own_main_and_count_on_the_prompt_s_imports(box, language):
    replies = [f"```{language}\n{REPLIES[language].replace('FACTOR', factor)}\n```" for factor in "23"]
    assert box.reward(replies, FOREIGN[language][0]) == [1, 0]


@pytest.mark.parametrize(
    ("problem", "right", "wrong"),
    [
        ({"test_setup_code": "xs = [1, 2]", "test_list": ["assert total(xs) == 3"]}, WHOLE, "total = len"),
        (HUMANEVAL | {"entry_point": None, "test": HUMANEVAL["test"] + "check(total)"}, WHOLE, "total = len"),
        (
            {"inputs": ["1 2\n", ["3 4"]], "outputs": ["3\n", ["7"]]},
            "print(sum(map(int, input().split())))",
            "print(3)",
        ),
        ({"inputs": [[[1, 2]]], "outputs": [[3]], "fn_name": "total"}, WHOLE, "total = len"),
        (
            {"inputs": [[{"1": 2}, {"01": 3}]], "outputs": [{"2": 3}], "fn_name": "f"},
            "def f(a, b): return {a[1]: b['01']}",
            "def f(a, b): return a",
        ),
        (
            {"input_output": json.dumps({"inputs": [[1, 2]], "outputs": [[2, 1]], "fn_name": "swap"})},
            "class Solution:\n    def swap(self, a: int, b) -> List[int]: return b, a",
            "def swap(a, b): return a, b",
        ),
    ],
)
def test_each_form_of_problem(box, problem, right, wrong):
    samples = [{"task_id": "7", "solution": right}, {"task_id": 7, "solution": wrong}]
    assert box.evaluate(samples, [problem | {"task_id": 7}]).counts == {Grade.ACCEPTED: 1, Grade.WRONG_ANSWER: 1}


def test_pass_at_k_is_the_share_of_draws_with_a_pass():
    for passed, k in itertools.product(range(7), range(1, 7)):
        draws = list(itertools.combinations(range(6), k))
        assert pass_at_k(6, passed, k) == pytest.approx(sum(draw[0] < passed for draw in draws) / len(draws))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{", "line 3: this is not JSON"),
        ("7", "line 3: a sample must be an object"),
        ('{"task_id": "Own/0"}', "line 3: a sample needs a string"),
        ('{"task_id": "Own/9", "completion": ""}', "line 3: no problem has the task_id 'Own/9'"),
    ],
)
def test_a_malformed_line_is_named_before_anything_runs(box, tmp_path, line, message):
    (tmp_path / "samples").write_text(lines(SAMPLES[:1]) + f"\n{line}\n")
    with pytest.raises(InvalidRequest, match=message):
        box.evaluate(tmp_path / "samples", [HUMANEVAL], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_tests_that_nothing_calls_are_refused():
    with pytest.raises(InvalidRequest, match="all would pass"):
        stockade.reward(WRONG, HUMANEVAL | {"entry_point": None})


def test_it_resumes_after_a_torn_line_and_regrades_our_own_faults(box, tmp_path):
    out = tmp_path / "out"
    box.evaluate(SAMPLES, [HUMANEVAL], out)
    first, second, third, _ = map(json.loads, out.read_text().splitlines())
    torn = out.read_text().splitlines()[2][:30]
    out.write_text(lines([first | {"status": "INTERNAL_ERROR"}, second | {"reason": "kept"}]) + torn)
    evaluation = box.evaluate(SAMPLES, [HUMANEVAL], out, k=[1, 2, 5])
    assert (evaluation.resumed, evaluation.pass_at_k) == (2, {1: 0.25, 2: 0.5})
    assert [json.loads(line)["reason"] for line in out.read_text().splitlines()][:3] == [None, "kept", third["reason"]]


def test_it_overwrites_no_other_file(box, tmp_path):
    out = tmp_path / "out"
    box.evaluate(SAMPLES[:1], [HUMANEVAL], out)
    for text in (out.read_text(), "my notes", lines(SAMPLES)):
        out.write_text(text)
        with pytest.raises(InvalidRequest, match="Name another file"):
            box.evaluate(SAMPLES[1:], [HUMANEVAL], out)
        assert out.read_text() == text


def test_a_second_evaluation_cannot_write_the_same_results(box, tmp_path):
    out, link = tmp_path / "out", tmp_path / "link"
    link.symlink_to(out)

    def meanwhile(done, total):
        for restart in (False, True):
            with pytest.raises(InvalidRequest, match="another evaluation is writing"):
                box.evaluate(SAMPLES, [HUMANEVAL], link, restart=restart)

    box.evaluate(SAMPLES, [HUMANEVAL], out, progress=meanwhile)
    assert box.evaluate(SAMPLES, [HUMANEVAL], out).resumed == len(SAMPLES)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "out"]


@pytest.mark.parametrize("remote", [False, True])
def test_a_sample_that_is_too_large_fails_alone(tmp_path, remote):
    samples = [SAMPLES[0], {"task_id": "Own/0", "completion": RIGHT + "#" * 3_000_000}, SAMPLES[0]]
    with contextlib.ExitStack() as stack:
        if remote:
            runner = stockade.Client(stack.enter_context(running_server(STOCKADE_MAX_BODY_BYTES="1000000")).url)
        else:
            runner = stockade.Sandbox(limits={"benchmark": {"disk_bytes": 1 << 20}})
        stack.enter_context(runner).evaluate(samples, [HUMANEVAL], tmp_path / "out")
        with pytest.raises(InvalidRequest, match="ceiling"):
            runner.evaluate([samples[1] | {"completion": "#" * 20_000}], [HUMANEVAL], memory_limit=10**6)
    first, large, last = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert (first["passed"], large["passed"], last["passed"], "too large" in large["reason"]) == (1, 0, 1, True)


def test_the_report_keeps_a_solution_s_words_as_text(box):
    sample = {"task_id": "Own/0", "completion": "    raise ValueError('<script>')"}
    page = html_report(box.evaluate([sample], [HUMANEVAL]))
    assert ("&lt;script&gt;" in page, "<script" in page, page.count("<svg")) == (True, False, 4)


@pytest.mark.parametrize("remote", [False, True])
def test_the_command(request, tmp_path, remote):
    (tmp_path / "samples").write_bytes(("\ufeff" + lines(SAMPLES).replace("\n", "\r\n\r\n")).encode())
    (tmp_path / "problems").write_bytes(gzip.compress(lines([HUMANEVAL]).encode()))
    command = [*STOCKADE, "eval", "samples", "--problems", "problems", "--out", "out", "--report", "report.html"]
    command += ["--url", request.getfixturevalue("server").url] if remote else []
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "pass@1: 0.2500" in printed and "2  WRONG_ANSWER" in printed and "1  RUNTIME_ERROR" in printed
    assert [json.loads(line)["passed"] for line in (tmp_path / "out").read_text().splitlines()] == [True] + [False] * 3
    assert "25.0%" in (tmp_path / "report.html").read_text()


def test_a_missing_prompt_is_not_held_against_the_sample(box):
    with pytest.raises(InvalidRequest, match="problem 1: a completion goes on from its `prompt`"):
        box.evaluate(SAMPLES, [HUMANEVAL | {"prompt": None}])


def test_an_interrupted_command_ends_at_once_and_keeps_its_results(tmp_path):
    sleeper = {"task_id": "Own/0", "completion": "    import time; time.sleep(250)"}
    (tmp_path / "samples").write_text(lines([SAMPLES[0], sleeper]))
    (tmp_path / "problems").write_text(lines([HUMANEVAL]))
    command = [*STOCKADE, "eval", "samples", "--problems", "problems", "--out", "out", "--timeout-override", "250"]
    out = tmp_path / "out"
    with subprocess.Popen(
        command, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as run:
        wait_until(lambda: out.exists() and out.read_text())
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    assert [json.loads(line)["passed"] for line in out.read_text().splitlines()] == [True]


def test_the_block_that_defines_what_the_tests_call_is_chosen_with_no_reference(box):
    reply = f"```python\n{WHOLE}```\nUse it so:\n```python\nprint(total({list(range(30))}))\n```"
    assert box.reward(reply, {"test_list": ["assert total([1, 2]) == 3"]}) == 1
