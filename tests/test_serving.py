"""The web application of docs/serving.md, behind a real server on the loopback address."""

import http.client
import json
import threading
from wsgiref.simple_server import make_server

import pytest

from tests.test_docs import EXAMPLES


@pytest.fixture
def post(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(EXAMPLES["serving.md"]), page := {})

    def post(body):
        connection = http.client.HTTPConnection(*server.server_address, timeout=60)
        connection.request("POST", "/", body)
        with connection.getresponse() as response:
            return response.status, json.load(response)

    with make_server("127.0.0.1", 0, page["app"]) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        yield post
        server.shutdown()
        thread.join()


def test_the_server_answers_rows_and_refuses_anything_else(post):
    assert post('["a new door", "tyres"]') == (200, ["car>door", "bike>tyre"])
    assert post("[]") == (200, [])
    for body in ["", "not JSON", '"one text"', "[1, 2]", '[["two", "columns"]]']:
        status, answer = post(body)
        assert (status, list(answer)) == (400, ["error"])
