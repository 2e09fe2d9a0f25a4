"""A small judge: each submission is compiled once, and each case runs in a fresh jail that never sees the answer."""

import stockade

# The problem: read n, and print the sum of 1 to n.
CASES = [("3\n", "6\n"), ("100\n", "5050\n"), ("1000000000\n", "500000000500000000\n")]
OVERFLOWS = """#include <stdio.h>
int main(void) { unsigned n; scanf("%u", &n); printf("%u", n * (n + 1) / 2); }
"""
SUBMISSIONS = {
    "formula": ("python", "n = int(input())\nprint(n * (n + 1) // 2)"),
    "loop": ("python", "print(sum(k for k in range(int(input()) + 1)))"),
    "overflow": ("c", OVERFLOWS),
}

if __name__ == "__main__":
    with stockade.Sandbox() as box:
        for name, (language, code) in SUBMISSIONS.items():
            judgement = box.judge(code, CASES, language, time_limit=0.5, memory_limit=64)
            print(f"{name}: {judgement.verdict} {judgement.passed}/{judgement.total}", judgement.reason or "")
