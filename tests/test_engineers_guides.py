"""The guides to the API, Python and monitoring run as written, on the example models."""

import re
import shutil

import pytest

from fitserve.store.folder import EXAMPLES
from tests.guides import follow
from tests.processes import ROOT


@pytest.mark.parametrize(
    ("page", "holding", "printed"),
    [
        pytest.param("api.md", "ARROW", "ham", marks=pytest.mark.libraries),
        ("python.md", "fitserve.Client", "setosa"),
        ("python.md", "fitserve.load", "'prediction': 'spam'"),
    ],
)
def test_a_python_example_prints_its_answer(examples_server, capsys, page, holding, printed):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    [code] = (block for block in blocks if holding in block)
    code = code.replace("http://127.0.0.1:8000", examples_server.url)
    exec(code.replace('"models"', repr(str(EXAMPLES))), {})
    assert printed in capsys.readouterr().out


@pytest.mark.slow
def test_the_guide_to_monitoring_can_be_followed(tmp_path):
    shutil.copytree(EXAMPLES / "iris", tmp_path / "models" / "iris")
    follow("monitoring.md", tmp_path)
