from tests.chaos import Outcome, survive


def test_no_result_and_no_audit_row_is_lost(tmp_path):
    assert survive(300, tmp_path, "import time; time.sleep(0.1); print({})") == Outcome(300, 300, 0, 0, 0)
