"""The work that is timed. Its data comes from the run's seed, or from HumanEval where that lies beside the checkout."""

import gzip
import itertools
import json
import random
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from bench.programs import Program
from bench.work import Work
from stockade.languages.catalog import Catalog
from tests.needs import SHARED

Works = Callable[[], Work]

MANIFESTS = Catalog(None).manifests
_HUMANEVAL = SHARED / "humaneval"
# Each adds up the numbers on its input. MARK makes one new, down to its machine code.
_SUMS = {
    "python": "import sys\nprint(sum(map(int, sys.stdin)))",
    "javascript": "console.log(require('fs').readFileSync(0, 'utf8').split('\\n').reduce((a, b) => a + +b, 0))",
    "bash": "sum=0; for n in $(cat); do ((sum += n)); done; echo $sum",
    "r": 'cat(sprintf("%.0f\\n", sum(scan(file("stdin"), quiet = TRUE))))',
    "c": """#include <stdio.h>
int main(int n, char **a) { long long x, sum = 0; while (scanf("%lld", &x) == 1) sum += x;
printf(n > 9 ? "MARK" : "%lld\\n", sum); }""",
    "cpp": """#include <bits/stdc++.h>
int main() { std::ios::sync_with_stdio(false); std::map<std::string, long> m; long &sum = m["MARK"];
for (long x; std::cin >> x;) sum += x; std::cout << sum << '\\n'; }""",
    "go": """package main
import ("bufio"; "fmt"; "os"; "strconv")
func main() { sum := len(os.Getenv("MARK")); for in := bufio.NewScanner(os.Stdin); in.Scan(); {
x, _ := strconv.Atoi(in.Text()); sum += x }; fmt.Println(sum) }""",
    "rust": """fn main() { let sum: usize = std::io::stdin().lines().map(|x| x.unwrap().parse().unwrap_or(0)).sum();
println!("{}", sum + std::env::var("MARK").map_or(0, |text| text.len())); }""",
    "java": """import java.io.*;
public class Main { public static void main(String[] a) throws IOException {
long sum = a.length > 9 ? "MARK".length() : 0;
var in = new BufferedReader(new InputStreamReader(System.in));
for (String x; (x = in.readLine()) != null;) sum += Long.parseLong(x); System.out.println(sum); } }""",
}
LANGUAGES = list(_SUMS)
_COPY = """import os
os.makedirs('out', exist_ok=True)
for name in os.listdir('in'):
    with open(f'in/{name}', 'rb') as source, open(f'out/{name}', 'wb') as target:
        target.write(source.read())
print(len(os.listdir('in')))"""


def in_turn(works: Iterable[Work]) -> Works:
    return itertools.cycle(list(works)).__next__


def fixed(program: Program) -> Works:
    return in_turn([Work(program.language, program.code)])


def self_test(language: str) -> Works:
    return in_turn([Work(language, MANIFESTS[language].self_test.code)])


def summing(language: str, count: int, preset: str = "benchmark") -> Works:
    code = _SUMS[language]
    return in_turn(Work(language, code, total, text, preset=preset) for text, total in _sums(3, count))


def new_each_time(works: Works) -> Works:
    def work() -> Work:
        old, mark = works(), f"{random.getrandbits(64):x}"
        return replace(old, code=old.code.replace("MARK", mark) + f"\n// {mark}\n", is_new=True)

    return work


def humaneval_programs(language: str) -> Works | None:
    if not (path := _HUMANEVAL / f"programs-{language}.jsonl").exists():
        return None
    works = [
        Work(language, json.loads(line)["code"], "", preset="benchmark") for line in path.read_bytes().splitlines()
    ]
    return in_turn(random.sample(works, len(works)))


def text(size_bytes: int) -> str:
    return random.randbytes(size_bytes // 2).hex()


def copying(count: int, size_bytes: int) -> Works:
    files = {f"in/{number}": text(size_bytes) for number in range(count)}
    return in_turn(
        [Work("python", _COPY, f"{count}\n", files=files, left_bytes=count * size_bytes, preset="benchmark")]
    )


def judging(language: str, count: int) -> Works:
    return in_turn([Work(language, _SUMS[language], str(count), cases=_sums(count, 100))])


def evaluating(count: int) -> Works:
    problems = _problems()
    return in_turn(Work("python", "", str(count), problems=random.sample(problems, count)) for _ in range(3))


def _sums(how_many: int, count: int) -> list[tuple[str, str]]:
    lists = ([random.randrange(10**9) for _ in range(count)] for _ in range(how_many))
    return [("".join(f"{number}\n" for number in numbers), f"{sum(numbers)}\n") for numbers in lists]


def _problems() -> list[dict[str, Any]]:
    if (path := _HUMANEVAL / "HumanEval.jsonl.gz").exists():
        return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    return [_sorting_problem(number) for number in range(164)]


def _sorting_problem(number: int) -> dict[str, Any]:
    lists = [random.sample(range(1000), 10) for _ in range(8)]
    checks = "".join(f"    assert candidate({each}) == {sorted(each)}\n" for each in lists)
    solution = {"prompt": "def order(numbers):\n", "canonical_solution": "    return sorted(numbers)\n"}
    return {"task_id": f"Sort/{number}", "entry_point": "order", "test": f"def check(candidate):\n{checks}", **solution}
