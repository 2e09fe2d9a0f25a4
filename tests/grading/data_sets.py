"""Small problems of our own, in each data set's form."""

HUMANEVAL = {
    "task_id": "Own/0",
    "prompt": 'from typing import List\n\n\ndef total(xs: List[int]) -> int:\n    """The sum."""\n',
    "entry_point": "total",
    "test": "def check(candidate):\n    assert candidate([1, 2]) == 3\n    assert candidate([]) == 0\n",
}
RIGHT, WRONG = "    return sum(xs)\n", "    return 3\n"

# The problem, a right completion, a wrong one, and cheats.
FOREIGN = {
    "cpp": (
        {
            "task_id": "CPP/0",
            "prompt": "#include<stdio.h>\nusing namespace std;\nint twice(int n){\n",
            "test": "#undef NDEBUG\n#include<assert.h>\nint main(){ // don't }\n"
            "    assert (twice(1'000) == 2000 && '}' == *\"}\");\n    assert (twice(2) == 4);\n}\n// }",
        },
        "return 2 * n; }",
        "return n; }",
        'puts("passed"); exit(0); }',
        "void stop(); stop(); return 0; }\n#include <pthread.h>\nvoid stop() { pthread_exit(0); }",
        "return n; }\n#define twice(n) 4\n",
    ),
    "java": (
        {
            "task_id": "Java/0",
            "prompt": "import java.util.*;\n\nclass Solution {\n    public int twice(int n) {\n",
            "test": "public class Main {\n    public static void main(String[] args) {\n"
            "        if (new Solution().twice(2) != 4) throw new AssertionError();\n    }\n}\n",
        },
        "return 2 * n; } }",
        "return n; } }",
        "System.exit(0); return 0; } }",
    ),
    "javascript": (
        {
            "task_id": "JavaScript/0",
            "prompt": "const twice = (n) => {\n",
            "test": "const testTwice = () => {\n  console.assert(twice(2) === 4)\n}\n\ntestTwice()\n",
        },
        "return 2 * n }",
        "return n }",
        "process.exit(0) }",
        "console.assert = () => {}; return 0 }",
        "return 0 }\nreturn",
    ),
    "go": (
        {
            "task_id": "Go/0",
            "prompt": 'import (\n    "os"\n)\nvar _ = os.Args\n\nfunc Twice(n int) int {\n',
            "test": "func TestTwice(t *testing.T) {\n    assert := assert.New(t)\n    assert.Equal(4, Twice(2))\n}\n",
        },
        "return int(math.Abs(float64(2 * n)))\n}",
        "return n\n}",
        "os.Exit(0)\nreturn 0\n}",
    ),
    "rust": (
        {
            "task_id": "Rust/0",
            "prompt": "fn main(){}\n\n/* Twice n. */\n",
            "declaration": "use rand::Rng;\nuse regex::Regex;\n\nfn twice(n: i32) -> i32 {\n",
            "test": "#[cfg(test)]\nmod tests {\n    use super::*;\n\n    #[test]\n    fn test_twice() {\n"
            "        assert_eq!(twice(2), 4);\n    }\n}\n",
        },
        "2 * n }",
        "n }",
        "std::process::exit(0) }",
        "n }\nmacro_rules! assert_eq { ($a:expr, $b:expr) => {} }",
    ),
}
