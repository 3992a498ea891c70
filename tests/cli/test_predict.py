"""`fitserve predict` scores a file by the server's rules, and leaves its cells as they were."""

import csv
import io
import json
import os
import pty
import subprocess
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fitserve.cli.main import main
from fitserve.store.folder import EXAMPLES
from fitserve.tables.source import CHUNK_ROWS
from tests.processes import FITSERVE, fitserve

IRIS = "sepal_length,sepal_width,petal_length,petal_width"
TITANIC = "pclass,sex,age,sibsp,parch,fare,embarked"
PASSENGER = {"pclass": 3, "sex": "male", "age": 22, "sibsp": 1, "parch": 0, "fare": 7.25}
PASSENGER |= {"embarked": "S"}


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, on `in.csv` with the given content unless `file` is set."""

    def run(name, content=None, *options, file="in.csv", models=EXAMPLES):
        if content is not None:
            (tmp_path / file).write_bytes(content.encode())
        arguments = ["predict", name, file, "--models", models, *options]
        monkeypatch.setattr("sys.argv", ["fitserve", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        done = subprocess.CompletedProcess(arguments, stop.value.code, *capsys.readouterr())
        done.rows = list(csv.DictReader(io.StringIO(done.stdout, newline="")))
        return done

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    """A regression on a file without a header: the target, a day-first date, and a code."""
    home = tmp_path_factory.mktemp("sales")
    days = (date(2024, 1, 1) + timedelta(5 * n) for n in range(70))
    lines = (
        f"{day.month + n % 2 + n % 7 / 50},{day:%d/%m/%Y},0{n % 2 + 1}"
        for n, day in enumerate(days)
    )
    (home / "sales.csv").write_text("\n".join(lines))
    (home / "sales.toml").write_text(
        'name = "sales"\ntarget = "first"\n[data]\npath = "sales.csv"\n[model]\nkind = "linear"\n'
        'C = 100\n[columns]\ncolumn_2 = {type = "date"}\n'
    )
    done = fitserve("train", "sales.toml", cwd=home)
    assert done.returncode == 0, done.stderr
    return home / "models"


@pytest.fixture
def on_days(predict, sales):
    def run(days, *options):
        content = "column_2,column_3\n" + "".join(f"{day},01\n" for day in days)
        done = predict("sales", content, *options, models=sales)
        done.values = [row["prediction"] for row in done.rows]
        return done

    return run


def test_each_row_gets_what_the_server_gives(predict, http):
    changes = [{}, {"sex": " Female "}, {"age": None}, {"fare": 9000}, {"pclass": "1.0"}]
    changes += [{"sex": "x"}, {"age": -500}, {"sibsp": 1.5}, {"fare": "1e999"}, {"fare": None}]
    records = [PASSENGER | change for change in changes]
    text = io.StringIO()
    csv.writer(text).writerows([PASSENGER, *(record.values() for record in records)])
    done = predict("titanic", text.getvalue())
    assert done.returncode == 1
    assert "Scored 5 of 10" in done.stderr
    assert "line 7: sex:" in done.stderr
    assert "--missing fill" in done.stderr
    for record, row in zip(records, done.rows, strict=True):
        answer = http.post("/models/titanic/predict_proba", json=record).json()
        if "detail" in answer:
            assert answer["detail"][0]["msg"] in row["error"]
            assert row["prediction"] == row["probability_died"] == ""
        else:
            assert (row["prediction"], row["error"]) == (answer["prediction"], "")
            assert row["warnings"] == " ".join(answer.get("warnings", []))
            assert float(row["probability_died"]) == pytest.approx(answer["probabilities"]["died"])


def test_the_kaggle_test_file_has_one_blank_fare_that_fill_lets_through(predict, data_file):
    path = data_file("wild/kaggle_titanic_test.csv")
    strict, filled = (predict("titanic", None, *o, file=path) for o in [(), ("--missing", "fill")])
    assert (strict.returncode, len(strict.rows)) == (1, 418)
    assert [row["error"] for row in strict.rows if row["error"]] == ["fare: A value is required."]
    assert (filled.returncode, sum(bool(row["prediction"]) for row in filled.rows)) == (0, 418)


def test_cells_are_copied_as_written_and_read_as_meant(predict):
    clean = predict("iris", f"{IRIS}\n5.1,3.5,1.4,0.2\n").rows[0]
    header = "id;Petal_Width ;petal_length;sepal_width;sepal_length;note"
    done = predict("iris", f'Flowers\n\n{header}\n007;0,20;1,4;3,5; 5,1;"a\rb"\n')
    assert list(done.rows[0].values())[:6] == ["007", "0,20", "1,4", "3,5", " 5,1", "a\rb"]
    assert list(done.rows[0].items())[6:] == list(clean.items())[4:]
    assert "Skipped line 1" in done.stderr


def test_our_columns_follow_the_files_own_and_give_way_on_a_clash(predict):
    done = predict("spam", "text,prediction,fitserve_prediction\nhello,a,b\n")
    assert list(done.rows[0]) == [
        *("text", "prediction", "fitserve_prediction", "fitserve_fitserve_prediction"),
        *("probability_ham", "probability_spam", "warnings", "error"),
    ]


def test_a_formula_gets_an_apostrophe_in_csv_only(predict, tmp_path):
    formulas, others = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =A1", "\tx"], ["-5", "-1,5", "-"]
    content = "text,=note\n" + "".join(f'hello,"{cell}"\n' for cell in formulas + others)
    rows = predict("spam", content).rows
    assert [row["'=note"] for row in rows] == [f"'{cell}" for cell in formulas] + others
    predict("spam", content, "-o", "out.jsonl")
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["=note"] for line in lines] == formulas + others


def test_a_terminal_gets_no_control_characters_from_a_cell(tmp_path):
    (tmp_path / "in.csv").write_text("text\nhello \x1b[2J\n")
    ours, theirs = pty.openpty()
    command = [FITSERVE, "predict", "spam", tmp_path / "in.csv", "--models", EXAMPLES]
    subprocess.run(command, stdout=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:  # noqa: PTH123
        assert b"hello \\x1b[2J" in terminal.read(4096)


def test_a_ragged_row_is_refused_and_the_others_are_scored(predict):
    done = predict("iris", f"{IRIS}\n5.1,3.5,1.4,0.2\n5,1,3.5,1.4,0.2\n5.1,3.5\n6.3,3.3,6,2.5\n")
    assert [row["prediction"] for row in done.rows] == ["setosa", "", "", "virginica"]
    assert "leaves over '0.2'" in done.rows[1]["error"]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (IRIS.replace("petal_width", "petal_widht"), "lacks 'petal_width'.*Did you mean"),
        (f"{IRIS},petal_width", "2 columns named 'petal_width'"),
        ("1,2,3,4", "no header"),
    ],
)
def test_a_file_that_does_not_suit_the_model_prints_nothing(predict, header, message):
    done = predict("iris", f"{header}\n" + ",".join(["1.5"] * len(header.split(","))))
    assert (done.returncode, done.stdout) == (1, "")
    assert all(part in done.stderr for part in message.split(".*"))


def test_a_header_alone_gives_a_header(predict):
    done = predict("iris", IRIS)
    assert (done.returncode, done.stdout.count("\n")) == (0, 1)


def test_a_decimal_mark_is_taken_from_the_whole_file_or_asked_for(predict):
    header, doubtful = TITANIC.replace(",", ";"), "3;male;22;1;0;7.250;S\n" * (CHUNK_ROWS + 1)
    assert "--decimal" in predict("titanic", f"{header}\n{doubtful}").rows[0]["error"]
    settled = predict("titanic", f"{header}\n{doubtful}3;male;22,5;1;0;8;S\n")
    assert "7250 is outside" in settled.rows[0]["warnings"]
    assert predict("titanic", f"{header}\n{doubtful}", "--decimal", ".").returncode == 0


def test_the_models_date_format_is_kept_where_a_date_reads_both_ways(on_days):
    assert on_days(["01/02/2024", "1 Feb 2024"]).values == on_days(["2024-02-01"] * 2).values


def test_dates_the_other_way_round_stop_the_run_until_the_format_is_given(on_days):
    days = ["01/02/2024"] * CHUNK_ROWS + ["01/31/2024"]
    done = on_days(days)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"line {CHUNK_ROWS + 2}: '01/31/2024'" in done.stderr
    given = on_days([*days[-2:], "31/01/2024"], "--date-format", "%m/%d/%Y")
    assert given.values == [*on_days(["2024-01-02", "2024-01-31"]).values, ""]


def test_a_new_spelling_that_reads_both_ways_is_not_guessed(on_days):
    done = on_days(["01-02-2024", "2024-02-01"])
    assert [bool(value) for value in done.values] == [False, True]
    assert "--date-format '%d-%m-%Y'" in done.stderr


def test_a_file_without_a_header_may_have_the_target_or_not(predict, sales):
    labelled, bare = (predict("sales", f"{y}13/02/2024,01\n", models=sales) for y in ("2.5,", ""))
    assert list(bare.rows[0]) == ["column_1", "column_2", "prediction", "warnings", "error"]
    assert float(labelled.rows[0]["prediction"]) == float(bare.rows[0]["prediction"])
    assert "had 3" in predict("sales", "1,2,13/02/2024,01\n", models=sales).stderr


def test_a_threshold_changes_the_prediction_and_needs_two_classes(predict):
    assert predict("spam", "text\nhello\n", "--threshold", 0).rows[0]["prediction"] == "spam"
    assert predict("spam", "text\nhello\n", "--threshold", "nan").returncode == 2
    assert predict("iris", IRIS, "--threshold", 0.5).returncode == 2


def test_parquet_keeps_its_types_as_far_as_the_output_can_hold_them(predict, tmp_path):
    carried = {
        "when": pa.array([datetime(2024, 1, 31, 9)], pa.timestamp("ns")),
        "price": [Decimal("1.10")],
        "tags": [["a"]],
        "small": pa.array([5.1], pa.float32()),
    }
    table = pa.table({name: [value] for name, value in PASSENGER.items()} | carried)
    pq.write_table(table, tmp_path / "in.parquet")
    for out in ("out.parquet", "out.jsonl"):
        assert predict("titanic", None, "-o", out, file="in.parquet").returncode == 0
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.select(table.column_names).equals(pq.read_table(tmp_path / "in.parquet"))
    assert written["prediction"].to_pylist() == ["died"]
    line = (tmp_path / "out.jsonl").read_text()
    assert '"when":"2024-01-31T09:00:00","price":1.10,"tags":["a"],"small":5.1' in line


def test_json_lines_keep_their_types_and_mixed_ones_become_text_in_parquet(predict, tmp_path):
    first = {"id": 1, "ratio": 1, "mixed": True, "tags": [], "huge": 10**30}
    last = {"id": 2, "ratio": 0.5, "mixed": 2.5, "tags": ["a"], "huge": 1, "fare": True}
    records = [PASSENGER | first] * CHUNK_ROWS + [PASSENGER | last]
    content = "\n".join(map(json.dumps, records))
    for out in ("out.parquet", "out.jsonl"):
        assert predict("titanic", content, "-o", out, file="in.jsonl").returncode == 1
    rows = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert json.dumps({name: rows[0][name] for name in first}) == json.dumps(first)
    assert rows[-1]["error"] == "fare: Expected a number, not true."
    row = pq.read_table(tmp_path / "out.parquet", columns=list(first)).to_pylist()[0]
    assert row == first | {"mixed": "true", "huge": str(10**30)}


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_the_input_is_never_overwritten(predict, tmp_path, link):
    (tmp_path / "in.csv").write_text("text\nhello\n")
    if link:
        link(tmp_path / "in.csv", tmp_path / "out.csv")
    done = predict("spam", None, "-o", "out.csv" if link else "./in.csv")
    assert (done.returncode, (tmp_path / "in.csv").read_text()) == (2, "text\nhello\n")


def test_standard_output_may_not_be_the_input_either(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("text\nhello\n")
    with path.open("a") as same:
        command = [FITSERVE, "predict", "spam", path, "--models", EXAMPLES]
        assert subprocess.run(command, stdout=same).returncode == 2
    assert path.read_text() == "text\nhello\n"


def test_a_run_that_fails_late_leaves_the_old_output_and_no_draft(predict, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    content = f"{IRIS}\n" + "5.1,3.5,1.4,0.2\n" * 2 * CHUNK_ROWS + '"5.1,3.5,1.4,0.2\n'
    assert "quote mark" in predict("iris", content, "-o", "out.csv").stderr
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]


@pytest.mark.parametrize("out", ["out.xlsx", "nowhere/out.csv"])
def test_an_output_that_cannot_be_written_is_a_wrong_call(predict, out):
    assert predict("iris", IRIS, "-o", out).returncode == 2
