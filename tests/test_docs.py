"""The manual's examples run, and it leaves nothing out."""

import json
import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from docs import generate
from fitserve.settings import Settings
from tests.processes import FITSERVE, ROOT

PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]}
MANUAL = "\n".join(PAGES[path] for path in sorted(PAGES) if path.name != "CHANGELOG.md")
CURLS = re.findall(r"^\$ (curl 127\.0\.0\.1:8000/.*)\n(\{.*)$", MANUAL, re.M)


def rounded(text):
    return json.loads(text, parse_float=lambda number: round(float(number), 9))


@pytest.mark.parametrize(("command", "answer"), CURLS, ids=[c.split()[1] for c, _ in CURLS])
def test_each_curl_gives_the_answer_shown(examples_server, command, answer):
    command = command.replace("127.0.0.1:8000", examples_server.url)
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=True)
    assert rounded(done.stdout) == rounded(answer)


@pytest.mark.slow
def test_the_readmes_commands_take_a_table_to_predictions(tmp_path):
    draw = random.Random(0)
    months = [draw.randint(1, 60) for _ in range(80)]
    rows = [f"{n},{'yes' if n + draw.gauss(0, 8) < 25 else 'no'}" for n in months]
    (tmp_path / "customers.csv").write_text("\n".join(["months,churn", *rows]))
    [script] = re.findall(r"```sh\n(fitserve .*?)```", PAGES[ROOT / "README.md"], re.S)
    env = os.environ | {"PATH": f"{Path(FITSERVE).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, check=True)
    assert len((tmp_path / "scored.csv").read_text().splitlines()) == 81


def test_the_readme_shows_each_example_models_real_scores(http):
    for model in http.get("/models").json()["models"]:
        [row] = re.findall(rf"^\| `{model['name']}` .*", PAGES[ROOT / "README.md"], re.M)
        assert f"accuracy {model['metrics']['accuracy']:.3f}" in row


@pytest.mark.parametrize("page", generate.PAGES)
def test_the_generated_reference_is_current(page):
    assert (generate.FOLDER / page).read_text() == generate.written(page), "Run: make docs"


def test_all_settings_but_the_keys_are_options():
    options = {option.name for option in generate.COMMANDS["serve"].params}
    assert options == Settings.model_fields.keys() - {"api_keys"}


def test_the_manual_names_no_option_that_the_product_lacks():
    options = [option for each in generate.COMMANDS.values() for option in each.params]
    known = {flag for each in options for flag in (*each.opts, *each.secondary_opts)}
    lines = re.findall(r"[`\n](?:\$ )?fitserve [a-z]+ [^`|;&\n]*", MANUAL.replace("\\\n", ""))
    named = {flag for line in lines for flag in re.findall(r" (--[a-z-]+)", line)}
    assert named - known <= {"--help"}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page, text in PAGES.items():
        for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            titles = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
            anchors = {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
            if not target.exists() or (heading and heading not in anchors):
                broken.append(f"{page.name}: {file}#{heading}")
    assert not broken, "\n".join(broken)
