"""The guide to tagging texts runs as written, and prints what it says that it prints."""

import pytest

from tests.guides import follow


@pytest.mark.slow
def test_the_guide_can_be_followed(tmp_path):
    printed = follow("tagging.md", tmp_path)
    assert "Saved tickets version 1" in printed
