import pytest

from tests.guides import follow, rejoined


@pytest.mark.slow
def test_the_guide_to_credit_decisions_can_be_followed(tmp_path):
    follow("credit.md", tmp_path, downloads={"credit_data.csv": rejoined("arena/credit", tmp_path)})
    decisions = (tmp_path / "decisions.csv").read_text().splitlines()
    assert (len(decisions), "reason_3" in decisions[0]) == (1001, True)
