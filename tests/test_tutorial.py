"""The tutorial's commands run as written, and print what it says that they print."""

import pytest

from tests.guides import follow, rejoined


@pytest.mark.slow
def test_the_tutorial_can_be_followed(data_file, tmp_path):
    downloads = {
        "Telco-Customer-Churn.csv": data_file("wild/telco_churn.csv"),
        "bike.csv": rejoined("arena/bikes", tmp_path),
    }
    follow("tutorial.md", tmp_path, downloads=downloads)
