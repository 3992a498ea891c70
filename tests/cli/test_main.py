"""What holds for every command."""

import json
import subprocess
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from fitserve.cli.main import app
from fitserve.errors import BadTable, UsageError
from fitserve.store.folder import EXAMPLES
from tests.processes import FITSERVE, environment, eventually
from tests.rows import FLOWER


def test_the_version_is_printed():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.stdout) == (0, f"fitserve {version('fitserve')}\n")


@pytest.mark.parametrize(
    ("option", "error"), [("--sql=", UsageError), (f"--skip-rows={10**20}", BadTable)]
)
def test_an_absurd_reading_option_gets_a_message(tmp_path, option, error):
    (rows := tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    result = CliRunner().invoke(app, ["predict", "iris", str(rows), option, f"--models={EXAMPLES}"])
    assert type(result.exception) is error
    assert "is empty" in str(result.exception)


def test_sigterm_leaves_no_half_written_file(tmp_path):
    row = ",".join(map(str, FLOWER.values()))
    (tmp_path / "rows.csv").write_text(",".join(FLOWER) + f"\n{row}" * 1_000_000)
    command = [FITSERVE, "predict", "iris", "rows.csv", "-o", "out.csv", "--models", EXAMPLES]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        eventually(lambda: any(draft.stat().st_size for draft in tmp_path.glob(".writing-*")))
        process.terminate()
    assert (process.returncode, [file.name for file in tmp_path.iterdir()]) == (143, ["rows.csv"])


@pytest.mark.slow
def test_names_that_the_terminal_cannot_show_are_escaped(tmp_path):
    rows = "".join(f"\n{n % 17}.5,{n % 17 + n % 13}.25" for n in range(60))
    (tmp_path / "t.csv").write_text(f"年齢😀,価格{rows}", encoding="utf-8")
    env = environment({"PYTHONIOENCODING": "cp1252"})

    def output(*arguments):
        done = subprocess.check_output([FITSERVE, *arguments], cwd=tmp_path, env=env)
        return done.decode("cp1252")

    assert "\\u5e74\\u9f62" in output("train", "t.csv", "--target", "last")
    [model] = json.loads(output("models", "--json"))["models"]
    assert model["features"][0]["name"] == "年齢😀"
