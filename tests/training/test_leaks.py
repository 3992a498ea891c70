import numpy as np
import pytest

from tests.training.made_up import LINEAR, customers, notes_of, prepared, trained

RANDOM = np.random.default_rng(0)
A, B, C = RANDOM.gamma(2, 40, (3, 150)).round(2)
IDLE = {f"idle{n}": RANDOM.normal(size=150).round(2) for n in range(3)}
ROWS = np.arange(150)
TICKS = RANDOM.integers(0, 2, (3, 150))


@pytest.mark.parametrize(
    ("parts", "total"),
    [
        ({"a": A, "b": B, "c": C}, A + B + C),
        ({"sales": A, "costs": B}, A - B),
        ({"a": A.round(1), "b": B.round(1)}, (A + B).round(1)),
        ({"a": A, "tip": np.where(ROWS % 3, None, B)}, A + np.where(ROWS % 3, 0, B)),
        ({"a": A, "b": B}, A + B + 500 * (ROWS % 50 == 0)),
        ({"a": A, "b": B, "c": C, "subtotal": (A + B).round(2)}, A + B + C),
        ({"q1": TICKS[0], "q2": TICKS[1], "q3": TICKS[2]}, TICKS.sum(axis=0)),
    ],
    ids=["sum", "difference", "rounded", "blank part", "slips", "subtotal", "classes"],
)
def test_columns_that_add_up_to_the_target_are_dropped(parts, total):
    dropped = prepared(IDLE | parts | {"y": total}).recipe.drop
    assert set(parts) - {"a", "b", "subtotal"} <= set(dropped) <= set(parts)
    assert "subtotal" in parts or set(dropped) == set(parts)
    assert all("add up to the target" in reason for reason in dropped.values())


def test_a_sum_is_found_among_more_columns_than_rows():
    wide = {f"n{n}": RANDOM.normal(size=150).round(2) for n in range(200)}
    assert list(prepared(wide | {"a": A, "b": B, "y": A + B}).recipe.drop) == ["a", "b"]


@pytest.mark.parametrize("total", [A + B + IDLE["idle0"] * 7.3, A + B + RANDOM.normal(size=150)])
def test_columns_that_only_predict_the_target_stay(total):
    assert prepared(IDLE | {"a": A, "b": B, "y": total}).recipe.drop == {}


def test_kept_parts_stay_and_the_perfect_score_names_them():
    model = trained(IDLE | {"a": A, "b": B, "y": A + B}, columns={"a": {}, "b": {}}, model=LINEAR)
    (note,) = model.evidence.notes
    assert note.code == "near_perfect"
    assert "'a'" in note.message
    assert "'b'" in note.message
    assert "idle" not in note.message


def test_a_column_that_the_classes_were_cut_from_stays_and_is_named():
    grades = np.array(["low", "fair", "high"])[np.digitize(A, [50, 100])]
    trees = {"kind": "boosting", "leaves": 4, "iterations": 30}
    model = trained(IDLE | {"points": A, "y": grades}, model=trees)
    assert "points" in model.card.inputs.names
    assert [note.code for note in model.evidence.notes] == ["leak", "near_perfect"]
    assert all("'points'" in note and "idle" not in note for note in notes_of(model))


def test_an_ordinary_score_gets_no_note():
    assert trained(customers(), model=LINEAR).evidence.notes == ()


@pytest.mark.parametrize(("noise", "is_noted"), [(0.05, False), (0.0005, True)])
def test_what_an_exposure_explains_makes_no_score_nearly_perfect(noise, is_noted):
    rate = np.exp(0.1 * TICKS[0] + noise * IDLE["idle0"])
    model = trained({"urban": TICKS[0], "years": A, "y": A * rate}, exposure="years", model=LINEAR)
    assert model.card.scores.metrics["r2"] > 0.98
    assert ("near_perfect" in [note.code for note in model.evidence.notes]) == is_noted
