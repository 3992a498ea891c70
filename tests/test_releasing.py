"""The guide to releasing runs as written, on a real S3 server."""

import pytest

from fitserve.store.folder import ModelFolder
from tests.guides import follow


@pytest.mark.s3
def test_the_guide_can_be_followed(bucket, tmp_path):
    printed = follow("releasing.md", tmp_path, replace={"s3://models": bucket})
    events = ModelFolder(f"{bucket}/production").history("delivery")
    assert [(each.action, each.version) for each in events] == [
        *((action, version) for version in (1, 2) for action in ("save", "promote")),
        *(("save", 3), ("trial", 3), ("promote", 3), ("rollback", 2)),
        *(("save", 4), ("hold-back", 4)),
    ]
    assert [each.version for each in events if each.by == "nightly"] == [2, 2, 4, 4]
    assert printed.count(f"x-fitserve-digest: {events[2].digest}") == 2
    assert not (tmp_path / "models").exists()
