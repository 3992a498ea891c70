"""Saving, promoting, copying and the history, in a folder and in a bucket alike."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from typer.testing import CliRunner

import fitserve
from fitserve.cli.main import app
from fitserve.errors import DamagedModel, UsageError
from fitserve.publishing.saving import already_saved
from fitserve.serving.worker import Worker
from fitserve.settings import read_settings
from fitserve.store.folder import ModelFolder, Trial
from fitserve.store.history import Conflict
from fitserve.store.storage import open_storage
from tests.folders import add_line, line, truncate
from tests.processes import ROOT

RELEASED = [ROOT / "tests/store/format-1", ROOT / "tests/released/models"]


def command(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def story(store, name="line"):
    return [(event.action, event.version) for event in ModelFolder(store).history(name)]


def overwrite(store, key, text):
    storage = open_storage(store)
    with storage.lock():
        assert storage.swap(key, storage.read(key), text)


def test_a_write_succeeds_only_if_nothing_was_written_since_its_read(store):
    storage = open_storage(store)
    with storage.lock():
        absent = storage.read("m/live.txt")
        assert [storage.swap("m/live.txt", absent, text) for text in "12"] == [True, False]
        first = storage.read("m/live.txt")
        assert [storage.swap("m/live.txt", first, text) for text in "23"] == [True, False]
        assert storage.swap("m/live.txt", storage.read("m/live.txt"), None)
        assert storage.read("m/live.txt").text is None
        assert [storage.create("m/1", {"checksums.json": c}) for c in (b"a", b"b")] == [True, False]
    assert (storage.root / "m" / "1" / "checksums.json").read_bytes() == b"a"


def test_the_log_tells_who_did_what_when_and_why(store, monkeypatch):
    monkeypatch.setenv("FITSERVE_USER", "nightly")
    digests = [add_line(store, n, promote=n < 3).description["digest"] for n in (1, 2, 3)]
    monkeypatch.setenv("FITSERVE_USER", "ada")
    for arguments in (
        (3, "--share", 10, "--reason", "a try"),
        (2, "--reason", "too slow"),
        (1, "--reason", "wrong\nprices"),
    ):
        command("promote", "line", *arguments, "--models", store)
    add_line(store, 4)
    events = json.loads(command("log", "line", "--json", "--models", store))["events"]
    assert [(each["action"], each["version"], each["by"]) for each in events] == [
        *((action, n, "nightly") for n in (1, 2) for action in ("save", "promote")),
        ("save", 3, "nightly"),
        *(("trial", 3, "ada"), ("end-trial", 3, "ada"), ("rollback", 1, "ada")),
        *(("save", 4, "ada"), ("hold-back", 4, "ada")),
    ]
    assert all(each["digest"] == digests[each["version"] - 1] for each in events[:-2])
    assert [each["reason"] for each in events[5:8]] == ["a try", "too slow", "wrong\nprices"]
    assert [each["code"] for each in events[-1]["held_back"]] == ["pinned"]
    assert (times := [each["time"] for each in events]) == sorted(times)
    assert len(command("log", "line", "--models", store).splitlines()) == 1 + len(events)


def test_a_rollback_holds_until_a_newer_version_is_promoted(store):
    folder = ModelFolder(store)
    for n in (1, 2):
        add_line(store, n)
    folder.promote("line", 1, "wrong prices")
    folder.promote("line", 1)
    held = add_line(store, 3)
    assert (held.live, [each["code"] for each in held.held_back]) == (False, ["pinned"])
    assert "wrong prices" in held.message
    assert already_saved(folder, "line", "slope 3").held_back == held.held_back
    overwrite(store, "line/live.txt", "garbage")
    folder.promote("line", 1)
    assert not add_line(store, 3).live
    folder.promote("line", 2)
    assert "pinned" not in already_saved(folder, "line", "slope 3").message
    assert add_line(store, 4).live


def test_a_promotion_is_refused_if_what_it_was_judged_against_has_changed(store):
    folder = ModelFolder(store)
    for n in (1, 2, 3):
        add_line(store, n, promote=n == 1)
    judged = folder.standing("line")
    for version in (2, 1):  # The same version is live again, but now it is pinned.
        folder.promote("line", version)
        with pytest.raises(Conflict, match="fitserve log line"):
            folder.promote("line", 3, expected=judged)
    with pytest.raises(Conflict):
        folder.begin_trial("line", Trial(version=3, live=2))
    assert folder.live("line") == 1


def test_a_rollback_during_a_jobs_upload_is_not_undone(store, monkeypatch):
    for n in (1, 2):
        add_line(store, n)
    save = ModelFolder.save

    def interrupted(folder, *arguments, **keywords):
        ModelFolder(store).promote("line", 1)
        return save(folder, *arguments, **keywords)

    monkeypatch.setattr(ModelFolder, "save", interrupted)
    assert [each["code"] for each in add_line(store, 3).held_back] == ["pinned"]


def test_jobs_and_people_at_once_lose_no_version_and_no_event(store):
    folder, jobs = ModelFolder(store), range(2, 8)
    add_line(store, 1)
    for n in jobs:
        line(n)
    with ThreadPoolExecutor(len(jobs)) as pool:
        saved = {each.version: each for each in pool.map(lambda n: add_line(store, n), jobs)}
        assert (sorted(saved), folder.live("line")) == ([*jobs], 7)
        for number, each in saved.items():
            assert folder.manifest("line", number).fingerprint == each.manifest.fingerprint
            own = [action for action, version in story(store) if version == number]
            assert own == ["save", "promote" if each.live else "hold-back"]
        before = len(story(store))
        [*pool.map(lambda n: ModelFolder(store).promote("line", n, f"for {n}"), range(1, 7))]
    later = folder.history("line")[before:]
    assert sorted(each.reason for each in later) == [f"for {n}" for n in range(1, 7)]
    assert folder.live("line") == later[-1].version


# Each line of input is a job, which is forked and then killed before one of its writes.
KILLED_JOBS = """
import filelock, itertools, json, obstore, os, signal, sys
from tests.folders import ModelFolder, add_line, line

line(3)
for store, job, survived in map(json.loads, sys.stdin):
    if (child := os.fork()) == 0:
        from fitserve.store.bucket import Bucket
        steps, put = itertools.count(), Bucket._put
        def step():
            if next(steps) == survived:
                os.kill(os.getpid(), signal.SIGKILL)
        Bucket._put = lambda *arguments: step() or put(*arguments)
        sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and step())
        exec(job)
        os._exit(0)
    print(os.waitpid(child, 0)[1], flush=True)
"""


@pytest.mark.parametrize(
    "store",
    [pytest.param("folder", marks=pytest.mark.slow), pytest.param("bucket", marks=pytest.mark.s3)],
    indirect=True,
)
@pytest.mark.parametrize("job", ["add_line(store, 3)", "ModelFolder(store).promote('line', 1)"])
def test_a_job_killed_at_any_step_shows_no_half_version_and_loses_no_event(store, job):
    env = os.environ | {"FITSERVE_USER": "doomed", "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLED_JOBS], cwd=ROOT, env=env, **pipes) as jobs:
        for survived in count():
            folder = ModelFolder(place := f"{store}/{survived}")
            add_line(place, 1)
            add_line(place, 2)
            folder.begin_trial("line", Trial(version=1, live=2))
            catalog = Worker(read_settings(models=place)).catalog
            print(json.dumps([place, job, survived]), file=jobs.stdin, flush=True)
            status = int(jobs.stdout.readline())

            catalog.refresh()
            live, events = folder.live("line"), folder.history("line")
            assert (catalog.get().version, catalog.failures) == (live, {})
            whole = [folder.open("line", number).number for number in folder.versions("line")]
            assert [each.version for each in events if each.action == "save"] == whole
            assert [e.version for e in events if e.action in ("promote", "rollback")][-1] == live
            assert all(each.by == "doomed" for each in events[5:])
            repeated = already_saved(folder, "line", "slope 3")
            assert repeated is None or repeated.live  # Or else the job's next run trains again.

            following = add_line(place, 4)
            assert (following.live, following.version > whole[-1]) == (live != 1, True)
            folder.promote("line", 2)
            assert folder.history("line")[: len(events)] == events
            assert folder.trial("line") is None
            if status != signal.SIGKILL:
                break
    assert (status, survived >= 4) == (0, True)


def test_a_deleted_versions_number_is_not_given_again(tmp_path):
    add_line(tmp_path, 1)
    add_line(tmp_path, 2, promote=False)
    shutil.rmtree(tmp_path / "line/2")
    assert already_saved(ModelFolder(tmp_path), "line", "slope 2") is None
    assert add_line(tmp_path, 3).version == 3


def test_a_folder_with_no_history_begins_one_from_what_it_holds(tmp_path):
    for n in (1, 2, 3):
        add_line(tmp_path, n, promote=n < 3)
    folder = ModelFolder(tmp_path)
    folder.promote("line", 1)
    folder.begin_trial("line", Trial(version=3, live=1, share=5))
    (tmp_path / "line/history.json").unlink()
    found = [("save", 1), ("save", 2), ("save", 3), ("promote", 2), ("rollback", 1), ("trial", 3)]
    assert story(tmp_path) == found
    assert not (tmp_path / "line/history.json").exists()
    add_line(tmp_path, 4)
    assert story(tmp_path) == [*found, ("save", 4), ("hold-back", 4)]
    assert (folder.previous("line"), folder.trial("line").share) == (2, 5)
    (tmp_path / "line/live.txt").write_text("4\n")
    assert (story(tmp_path)[-1], folder.history("line")[-1].by) == (("promote", 4), "unknown")


@pytest.mark.parametrize(
    ("text", "words"), [('{"format": 2}', "Upgrade fitserve"), ("<<<<<<<", "not a valid history")]
)
def test_a_history_that_cannot_be_read_is_never_overwritten_and_stops_no_server(store, text, words):
    add_line(store, 1)
    overwrite(store, "line/history.json", text)
    with pytest.raises(DamagedModel, match=words):
        add_line(store, 2)
    assert open_storage(store).read("line/history.json").text == text
    assert Worker(read_settings(models=store)).catalog.get().version == 1


def test_a_history_of_format_1_is_read(tmp_path):
    add_line(tmp_path, 1)
    event = {"time": "2026-05-01T02:00:00+00:00", "version": 1, "digest": "sha256:0", "by": "ada"}
    move = {"event": event | {"action": "promote"}, "file": "live.txt", "text": "1"}
    stored = {"format": 1, "saving": [event | {"action": "save", "reason": "why"}], "moving": move}
    (tmp_path / "line/history.json").write_text(json.dumps(stored))
    events = [(e.action, e.by, e.reason) for e in ModelFolder(tmp_path).history("line")]
    assert events == [("save", "ada", "why"), ("promote", "ada", "")]


@pytest.mark.parametrize("source", RELEASED, ids=["format 1", "format 2"])
def test_a_copy_keeps_its_digest_and_answers_and_is_not_live(source, store, tmp_path):
    name = ModelFolder(source).names()[0]
    add_line(store, 1, name=name)
    original = ModelFolder(source).location(name)
    digest = f"sha256:{hashlib.sha256((original / 'checksums.json').read_bytes()).hexdigest()}"
    for _ in range(2):
        copy = json.loads(command("copy", name, "--models", source, "--to", store, "--json"))
        assert (copy["version"], copy["digest"], copy["live"]) == (2, digest, False)
    assert story(store, name)[2:] == [("save", 2)]
    there, here = fitserve.load(name, store, 2), fitserve.load(name, source)
    row = here.description["example"]
    assert there.predict(row) | {"version": 0} == here.predict(row) | {"version": 0}
    assert there.description["digest"] == digest
    command("copy", name, "--models", store, "--version", 2, "--to", tmp_path / "back")
    files = {file.name: file.read_bytes() for file in original.iterdir()}
    assert ModelFolder(tmp_path / "back").files(name, 1) == files


def test_a_version_with_any_damaged_file_is_not_copied(store, tmp_path):
    add_line(source := tmp_path / "staging", 1, extras={"model.joblib": bytes(100)})
    truncate(source / "line/1/model.joblib")
    with pytest.raises(DamagedModel, match=r"model\.joblib does not match"):
        command("copy", "line", "--models", source, "--to", store)
    assert ModelFolder(store).names() == []


def test_an_address_that_is_no_bucket_makes_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="AWS_ENDPOINT_URL"):
        add_line("https://127.0.0.1/models", 1)
    with pytest.raises(UsageError, match="--to is empty"):
        command("copy", "iris", "--models", ROOT / "models", "--to", "")
    assert list(tmp_path.iterdir()) == []
