"""What only a bucket has: keys, outages, lost answers and servers that break their word."""

import asyncio
import base64
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import fitserve
from fitserve.errors import FitserveError, StoreError, UsageError
from fitserve.serving.worker import Worker
from fitserve.settings import read_settings
from fitserve.store.folder import EXAMPLES, ModelFolder, Trial
from fitserve.store.storage import Stored, open_storage
from tests import processes
from tests.folders import add_line
from tests.processes import Server, eventually, free_port
from tests.s3 import BUCKET, KEYS, OPEN_BUCKET, READ_ONLY, Relay, only_cloud

needs_s3 = pytest.mark.s3


def story(store):
    return [(event.action, event.version) for event in ModelFolder(store).history("line")]


@needs_s3
def test_of_many_writes_on_one_condition_the_server_lets_one_through(bucket):
    storage = open_storage(bucket)
    with ThreadPoolExecutor(8) as pool:
        for _ in range(3):
            olds = [storage.read("pointer")] * 8
            assert sum(pool.map(storage.swap, ["pointer"] * 8, olds, "abcdefgh")) == 1


@needs_s3
@pytest.mark.parametrize("ignored", ["If-None-Match", "If-Match"])
def test_a_server_that_ignores_conditions_is_served_from_but_not_written_to(relay, ignored):
    add_line(place := f"s3://{OPEN_BUCKET}/{ignored}", 1)

    def forget(request):
        del request.headers[ignored], request.headers["Authorization"]

    relay.before = forget
    with pytest.raises(StoreError, match="ignores conditional writes"):
        add_line(place, 2)
    assert ModelFolder(place).versions("line") == [fitserve.load("line", place).version] == [1]


@needs_s3
def test_a_write_whose_answer_is_lost_counts_once(bucket, relay):
    seen = set()

    def lose_the_first_answer(request):
        write = request.path, request.headers["x-amz-content-sha256"]
        if request.command == "PUT" and write not in seen:
            seen.add(write)
            return 500
        return None

    relay.after = lose_the_first_answer
    assert add_line(bucket, 1).live
    assert story(bucket) == [("save", 1), ("promote", 1)]


@needs_s3
def test_a_write_that_comes_too_soon_after_another_is_sent_again(bucket, relay):
    """Cloud Storage may answer so to a second write to one object within a second."""
    statuses = iter([429, 429])
    relay.before = lambda r: r.command == "PUT" and "live" in r.path and next(statuses, None)
    assert (add_line(bucket, 1).live, [*statuses]) == (True, [])


@needs_s3
def test_a_stalled_jobs_write_cannot_undo_what_was_done_meanwhile(bucket, relay):
    for n in (1, 2, 3):
        add_line(bucket, n, promote=n == 1)
    folder, stalled, released = ModelFolder(bucket), threading.Event(), threading.Event()

    def stall(request):
        if request.command == "PUT" and request.path.endswith("live.txt") and not stalled.is_set():
            stalled.set()
            released.wait(60)

    relay.before = stall
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(ModelFolder(bucket).promote, "line", 3, "", folder.standing("line"))
        assert stalled.wait(60)
        folder.promote("line", 2)
        folder.promote("line", 1)
        released.set()
        assert "Someone changed" in str(job.exception())
    assert (folder.live("line"), story(bucket)[-2:]) == (1, [("promote", 2), ("rollback", 1)])


@needs_s3
def test_no_job_and_no_look_makes_more_requests_for_old_versions(bucket, relay):
    def requests(work):
        relay.requests.clear()
        work()
        return len(relay.requests)

    def costs():
        catalog = Worker(read_settings(models=bucket)).catalog
        return [
            requests(catalog.refresh),
            requests(lambda: fitserve.load("line", bucket)),
            requests(lambda: ModelFolder(bucket).history("line")),
            requests(lambda: add_line(bucket, 1)),
        ]

    for _ in range(2):
        add_line(bucket, 1)
    few = costs()
    for _ in range(5):
        add_line(bucket, 1)
    assert (costs(), few[0]) == (few, 5)


@needs_s3
def test_through_an_outage_a_server_answers_stays_ready_and_says_so(bucket, relay):
    folder = ModelFolder(bucket)
    for n in (1, 2, 3):
        add_line(bucket, n, promote=n < 3)
    folder.begin_trial("line", Trial(version=3, live=2, share=100))
    folder.promote("iris", folder.copy(ModelFolder(EXAMPLES), "iris", 1)[0])
    with Server("--models", bucket, env=READ_ONLY) as server:
        http = server.http

        def answer(route="/predict"):
            return http.post(route, json={"x": 1})

        assert "fitserve_store_failing 0.0" in http.get("/metrics").text
        relay.before = lambda request: 503
        eventually(lambda: "fitserve_store_failing 1.0" in http.get("/metrics").text)
        assert answer().json()["version"] == 3
        for route in ("/ready", "/models/iris/report", "/models/iris/monitor", "/v2/models/iris"):
            assert http.get(route).status_code == 200, route
        unloaded = answer("/models/line/versions/1/predict")
        assert (unloaded.status_code, "s3://" in unloaded.text) == (503, False)

        relay.before = lambda request: None
        folder.promote("line", 1)
        eventually(lambda: answer().json()["version"] == 1)
        assert answer().headers["X-Fitserve-Digest"] == folder.open("line").digest
        eventually(lambda: "fitserve_store_failing 0.0" in http.get("/metrics").text)
        assert server.log.count("answered 503") == server.log.count("can be read again") == 1
        assert "Traceback" not in server.log


@needs_s3
def test_create_app_takes_a_bucket_even_as_a_path_with_spaces(bucket):
    add_line(place := f"{bucket}/équipe a", 2)
    http = httpx.AsyncClient(transport=httpx.ASGITransport(fitserve.create_app(Path(place))))
    answer = asyncio.run(http.post("http://app/predict", json={"x": 1})).json()
    assert answer["prediction"] == pytest.approx(2)


@needs_s3
@pytest.mark.parametrize(
    ("command", "env", "words"),
    [
        ("models", {"AWS_SECRET_ACCESS_KEY": "a-wrong-secret"}, "403 (SignatureDoesNotMatch)"),
        ("serve", {"AWS_ACCESS_KEY_ID": "nobody"}, "403 (InvalidAccessKeyId)"),
        ("promote line 2", READ_ONLY, "Could not write to s3://"),
        ("train --examples", READ_ONLY, "Could not write to s3://"),
        ("log line", {"FITSERVE_MODELS": "s3://absent/models"}, "no bucket named 'absent'"),
        ("copy line --to s3://absent", {}, "no bucket named 'absent'"),
        ("log line", {"AWS_ENDPOINT_URL": "closed"}, "cannot be reached (Connection refused)"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(bucket, command, env, words):
    for n in (1, 2):
        add_line(bucket, n, promote=n == 1)
    if "AWS_ENDPOINT_URL" in env:
        env = {"AWS_ENDPOINT_URL": f"http://me:a-secret@127.0.0.1:{free_port()}"}
    done = processes.fitserve(*command.split(), env={"FITSERVE_MODELS": bucket} | env)
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr
    assert "secret" not in done.stderr


@needs_s3
def test_a_forked_process_is_told_why_it_cannot_open_a_bucket(bucket):
    add_line(bucket, 1)
    load = f"fitserve.load('line', {bucket!r})"
    script = f"import fitserve, os; {load}; os.wait() if os.fork() else {load}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert b"was forked after a bucket was opened" in done.stderr


@pytest.fixture
def refusing(monkeypatch):
    """Every cloud's endpoint. It lists the requests' headers, and refuses each."""
    with Relay("http://unused") as server:
        server.headers = []
        server.before = lambda r: server.headers.append(r.headers) or (r.command == "PUT") * 9 + 403
        google = {"GOOGLE_BASE_URL": server.url, "GOOGLE_BEARER_TOKEN": "a-secret"}
        azure = {
            "AZURE_STORAGE_ENDPOINT": server.url,
            "AZURE_STORAGE_ACCOUNT_NAME": "account",
            "AZURE_STORAGE_ACCOUNT_KEY": base64.b64encode(b"a-secret").decode(),
        }
        only_cloud(monkeypatch, KEYS | google | azure | {"AWS_ENDPOINT_URL": server.url})
        yield server


@pytest.mark.parametrize(
    ("scheme", "absent", "unchanged"),
    [
        ("s3", ("If-None-Match", "*"), ("If-Match", '"tag"')),
        ("gs", ("x-goog-if-generation-match", "0"), ("x-goog-if-generation-match", "7")),
        ("az", ("If-None-Match", "*"), ("If-Match", '"tag"')),
    ],
)
def test_each_cloud_is_sent_the_conditions_that_it_documents(refusing, scheme, absent, unchanged):
    storage, read = (
        open_storage(f"{scheme}://{BUCKET}"),
        Stored("1", {"e_tag": '"tag"', "version": "7"}),
    )
    for old, (header, value) in ((Stored(), absent), (read, unchanged)):
        refusing.headers.clear()
        with pytest.raises(StoreError, match=r"Could not read .* answered 403"):
            storage.swap("live.txt", old, "2")  # After a 412, it looks whose write came first.
        assert refusing.headers[0][header] == value


@pytest.mark.parametrize(
    ("place", "env", "words"),
    [
        ("s3://me:a-secret@models/x", {}, "no '@'"),
        ("az://models/x?sig=a-secret", {}, "no '@'"),
        ("s3://models", {"AWS_ACCESS_KEY_ID": "a-secret\n"}, "AWS_ACCESS_KEY_ID begins or ends"),
        ("s3://models", {"AWS_ENDPOINT_URL": "127.0.0.1:1"}, "AWS_ENDPOINT_URL must be"),
        ("az://models", {"AZURE_STORAGE_ACCOUNT_KEY": "a-secret!"}, "Invalid Access Key"),
        ("gs://models", {"GOOGLE_SERVICE_ACCOUNT_KEY": '"a-secret"'}, "service account"),
    ],
)
def test_a_slip_in_the_address_or_the_variables_is_named(refusing, monkeypatch, place, env, words):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises((UsageError, StoreError), match=words) as refusal:
        fitserve.load("line", place)
    assert "a-secret" not in str(refusal.value)


def test_other_programs_variables_are_left_alone(refusing, monkeypatch):
    monkeypatch.setenv("AWS_USE_FIPS_ENDPOINT", "false")
    monkeypatch.setenv("AWS_RDS_URL", "postgresql://127.0.0.1/shop")
    with pytest.raises(StoreError, match="answered 403"):
        fitserve.load("line", "s3://models")


def test_without_the_extra_a_bucket_names_it(refusing, monkeypatch):
    monkeypatch.delitem(sys.modules, "fitserve.store.bucket", raising=False)
    monkeypatch.setitem(sys.modules, "obstore.exceptions", None)
    with pytest.raises(FitserveError, match="extra 'cloud'"):
        fitserve.load("line", "s3://models")
