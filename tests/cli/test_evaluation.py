import pytest

from fitserve.cli.evaluation import _alike


@pytest.mark.parametrize(
    ("numbers", "shown"),
    [
        ([0.000502, -0.0007444, 0.005], "0.0005 −0.0007 0.0050"),
        ([0.014, -0.00001, 0.034], "0.014 0.000 0.034"),
        ([-80.25, -1234.5, 3.1], "−80 −1,234 3"),
        ([0.0, 0.0, 0.0], "0.000 0.000 0.000"),
        ([2e12, -1e11], "2.00e+12 −1.00e+11"),
    ],
)
def test_a_difference_and_its_interval_have_one_precision(numbers, shown):
    assert _alike(numbers) == shown.split()
