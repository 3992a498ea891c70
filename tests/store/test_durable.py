import errno
import os
import stat

import pytest

from fitserve.store.durable import create_folder, replace_file


def fail_for_folders(monkeypatch, number):
    flush = os.fsync

    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(number, os.strerror(number))
        flush(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.mark.parametrize("number", [errno.EINVAL, errno.ENOTSUP])
def test_a_file_system_that_cannot_flush_a_folder_is_written_to(tmp_path, monkeypatch, number):
    fail_for_folders(monkeypatch, number)
    create_folder(tmp_path / "1", {"plan": b"old"})
    replace_file(tmp_path / "1/plan", b"new")
    assert (tmp_path / "1/plan").read_bytes() == b"new"


def test_a_failing_disk_is_an_error_and_leaves_nothing(tmp_path, monkeypatch):
    fail_for_folders(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="Input/output"):
        create_folder(tmp_path / "1", {"plan": b"old"})
    assert [*tmp_path.iterdir()] == []
