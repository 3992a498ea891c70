"""The guide to pricing claims runs as written, and prints what it says that it prints."""

import pytest

from tests.guides import follow


@pytest.mark.slow
def test_the_guide_can_be_followed(tmp_path):
    printed = follow("pricing.md", tmp_path)
    assert "Actual / expected" in printed
