import pytest

from tests.publishing.runs import Home


@pytest.fixture
def home(tmp_path, monkeypatch):
    """With no reports, which take longer than all else here."""
    monkeypatch.setattr("fitserve.publishing.saving.render_report", lambda *_: "")
    return Home(tmp_path)
