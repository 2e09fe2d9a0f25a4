"""Each language, under the name that each API has for it."""

import pytest

from stockade.languages.catalog import Catalog
from tests.needs import need


@pytest.mark.parametrize(
    ("ours", "judge0_id", "piston", "sandbox_fusion"),
    [
        ("bash", 46, "sh", "bash"),
        ("javascript", 63, "js", "nodejs"),
        ("cpp", 52, "c++", "cpp"),
        ("java", 62, "java", "java"),
        ("go", 60, "go", "go"),
        ("rust", 73, "rs", "rust"),
        ("r", 80, "rscript", "R"),
    ],
)
def test_it_runs_through_all_three(server, ours, judge0_id, piston, sandbox_fusion):
    need(server.http.get(f"/languages/{judge0_id}").is_success, f"the toolchain for {ours}")
    code = Catalog(None).find(ours).self_test.code

    def post(path, **body):
        return server.http.post(path, json=body).raise_for_status().json()

    assert post("/submissions?wait=true", language_id=judge0_id, source_code=code)["stdout"] == "45\n"
    assert post("/run_code", language=sandbox_fusion, code=code)["run_result"]["stdout"] == "45\n"
    files = [{"name": "my.code", "content": code}]
    reply = post("/api/v2/execute", language=piston, version="*", files=files, run_timeout=30_000)
    assert (reply["run"]["stdout"], "compile" in reply) == ("45\n", ours in ("cpp", "rust"))
