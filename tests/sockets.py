"""HTTP over a bare socket, for requests that no client library would send."""

import json
import os
import socket
from http.client import HTTPResponse

import pytest

FAST_PATH_ONLY = pytest.mark.skipif(
    os.environ.get("FITSERVE_FAST_PATH") == "false", reason="plain uvicorn does not do this"
)


def head(length, path=b"/predict", more=b""):
    return b"POST %b HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n%b\r\n" % (path, length, more)


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


def response(connection):
    with HTTPResponse(connection) as answer:
        answer.begin()
        return answer.status, json.loads(answer.read())
