"""A tool that lets a language model run Python, with variables and files that last from call to call.

Give `TOOL` to the model, and answer each of its calls with `run_python`.
"""

import stockade

TOOL = {
    "name": "run_python",
    "description": "Run Python. Variables and files are kept between calls. There is no network.",
    "input_schema": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
}


def run_python(session: stockade.Session, code: str) -> str:
    """An error is an answer too: the model reads it and tries again."""
    result = session.execute(code)
    parts = [result.stdout, result.value, result.stderr, None if result.ok else f"{result.status}: {result.reason}"]
    if result.session_ended:
        parts.append("The session has ended, and its variables are gone.")
    return "\n".join(part.rstrip() for part in parts if part)


if __name__ == "__main__":
    # These stand for the calls that a model would make.
    calls = [
        "import csv; rows = list(csv.DictReader(open('sales.csv'))); len(rows)",
        "sum(row['amount'] for row in rows)",
        "sum(int(row['amount']) for row in rows)",
    ]
    with stockade.Sandbox() as box, box.session("python") as session:
        session.upload("sales.csv", "month,amount\nMay,120\nJune,330\n")
        for code in calls:
            print(f">>> {code}\n{run_python(session, code)}")
