import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fitserve.errors import CannotTrain
from fitserve.training.recipe.sections import Data
from fitserve.training.sources import load
from tests.processes import free_port

CSV = b"x,y\n1,a\n2,b\n"
SHA = hashlib.sha256(CSV).hexdigest()


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("fitserve.training.sources.user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("FITSERVE_DATA_DIR", raising=False)


@pytest.fixture
def host():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response({"/t.csv": 200, "/moved.csv": 302}.get(self.path, 404))
            self.send_header("Location", "/t.csv")
            self.end_headers()
            self.wfile.write(CSV)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}/t.csv"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once(host):
    for _ in range(2):
        table, digest = load(Data(url=host.url, sha256=SHA), ["y"], print)
        assert (table.columns, digest) == ({"x": ["1", "2"], "y": ["a", "b"]}, SHA)
    assert host.asked == ["/t.csv"]


def test_a_redirect_is_followed_and_a_damaged_copy_is_replaced(host, tmp_path):
    data = Data(url=host.url.replace("t.csv", "moved.csv"), sha256=SHA)
    load(data, [], print)
    (tmp_path / "cache" / SHA[:16] / "moved.csv").write_bytes(CSV[:-2])
    assert load(data, [], print)[1] == SHA
    assert host.asked == ["/moved.csv", "/t.csv"] * 2


@pytest.mark.parametrize(
    ("name", "sha256", "cause"),
    [("t.csv", "0" * 64, "does not have the SHA-256"), ("gone.csv", SHA, "refused the request")],
)
def test_a_failed_download_is_not_kept(host, tmp_path, name, sha256, cause):
    with pytest.raises(CannotTrain, match=cause):
        load(Data(url=host.url.replace("t.csv", name), sha256=sha256), [], print)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_the_data_folder_is_read_instead_and_checked_too(host, tmp_path, monkeypatch):
    monkeypatch.setenv("FITSERVE_DATA_DIR", str(tmp_path))
    data = Data(url=host.url, sha256=SHA, file="mine.csv")
    (tmp_path / "mine.csv").write_bytes(CSV)
    assert load(data, [], print)[1] == SHA
    (tmp_path / "mine.csv").write_bytes(CSV + b"3,c\n")
    with pytest.raises(CannotTrain, match=f"the recipe expects {SHA}"):
        load(data, [], print)
    assert host.asked == []


def test_a_column_that_trailing_separators_make_is_left_out(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(CSV.replace(b"\n", b",\n"))
    assert [*load(Data(path=path), ["y"], print)[0].columns] == ["x", "y"]


def test_with_no_network_the_message_gives_the_address_and_where_to_put_the_file():
    url = f"http://127.0.0.1:{free_port()}/t.csv"
    with pytest.raises(CannotTrain, match=f"{url}.*t.csv in a folder that FITSERVE_DATA_DIR names"):
        load(Data(url=url, sha256=SHA), [], print)
