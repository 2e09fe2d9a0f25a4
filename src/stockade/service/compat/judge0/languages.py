"""Judge0's language ids. Each of its versions of a language is the one that is installed here."""

from typing import NamedTuple

from stockade.service.compat.versions import versions
from stockade.service.gate import Gate

MULTI_FILE = 89
TAKE_COMPILER_OPTIONS = ["C", "C++"]


class Language(NamedTuple):
    ours: str
    name: str
    source_file: str | None
    run_cmd: str | None
    compile_cmd: str | None = None


_C = Language("c", "C (GCC {})", "main.c", "./main", "gcc -O2 main.c -lm %s")
_CPP = Language("cpp", "C++ (GCC {})", "main.cpp", "./main", "g++ -std=gnu++20 -O2 main.cpp %s")
_LANGUAGES = {
    46: Language("bash", "Bash ({})", "script.sh", "bash script.sh"),
    **dict.fromkeys([50, 49, 48, 75], _C),
    **dict.fromkeys([54, 53, 52, 76], _CPP),
    60: Language("go", "Go ({})", "main.go", "./main", "go build main.go"),
    62: Language("java", "Java (OpenJDK {})", "Main.java", "java Main", "javac Main.java"),
    63: Language("javascript", "JavaScript (Node.js {})", "script.js", "node script.js"),
    71: Language("python", "Python ({})", "script.py", "python3 script.py"),
    73: Language("rust", "Rust ({})", "main.rs", "./main", "rustc -O --edition=2021 main.rs"),
    80: Language("r", "R ({})", "script.r", "Rscript script.r"),
    MULTI_FILE: Language("bash", "Multi-file program", None, None),
}


async def installed(gate: Gate) -> dict[int, Language]:
    found = await versions(gate)
    return {
        number: language._replace(name=language.name.format(found[language.ours]))
        for number, language in _LANGUAGES.items()
        if language.ours in found
    }
