"""The real server, called over the loopback, and its page in a real browser."""

import base64
import contextlib
import http.client
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uvicorn
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from lexjax import LexClassifier, Taxonomy
from lexjax.multilabel import MultiLabelClassifier
from lexjax.pretrained import DEFAULT_IMAGE_ENCODER
from lexjax.serving import create_app
from tests.cli.shop import lexjax, products
from tests.pretrained import tiny

ROOT = Path(__file__).parents[1]
NOTES = ROOT / "tests" / "multilabel" / "format-4" / "notes.safetensors"
HTML = "<img src=x onerror=alert(1)>"
OPTIONS = {"max_error": 0.1, "top": 2}
ROW = {"text": "hinge panel", "price": 2500, "colour": HTML, "sold": "2024-03-01"}
# `lexjax serve`, which also says at its end whether it has loaded JAX.
COMMAND = """
import sys
from lexjax._cli.main import main
status = main()
print("JAX is loaded:", "jax" in sys.modules, file=sys.stderr)
sys.exit(status)
"""


def call(port, route, body=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        body = json.dumps(body) if isinstance(body, dict | list) else body
        client.request("GET" if body is None else "POST", route, body)
        return (response := client.getresponse()).status, json.load(response)


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def records(table):
    return json.loads(table.to_json(orient="records"))


@contextlib.contextmanager
def command(*arguments):
    """The process of `lexjax serve`, and its port."""
    line = [sys.executable, "-c", COMMAND, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(line, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        try:
            first = next(line for line in process.stderr if "running on" in line)
            yield process, int(re.search(r"http://127\.0\.0\.1:(\d+)", first)[1])
        finally:
            process.terminate()


@contextlib.contextmanager
def own_server(app):
    """The port of a server in this process."""
    server = uvicorn.Server(uvicorn.Config(app, port=0, log_config=None))
    (thread := threading.Thread(target=server.run)).start()
    try:
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        yield server.servers[0].sockets[0].getsockname()[1]
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    rows = products(160).replace({"car": HTML, "NA": HTML})
    model = LexClassifier(epochs=4, random_state=0).fit(rows[list(ROW)], rows[["kind", "part"]])
    model.save(file := tmp_path_factory.mktemp("served") / "shop.safetensors")
    return file


@pytest.fixture(scope="module")
def port(file):
    with own_server(create_app(file, max_rows=30, max_bytes=20_000, **OPTIONS)) as port:
        yield port


@pytest.fixture(scope="module")
def page():
    if not (program := next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)):
        pytest.skip("Neither chromium nor google-chrome is installed.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser.new_page(viewport={"width": 320, "height": 640})
        browser.close()


@pytest.mark.parametrize("explain", [False, True])
def test_the_answers_are_those_of_predict_table(file, port, explain):
    rows = records(products(17, seed=1).astype({"sold": str}))
    rows += [dict.fromkeys(ROW), ROW | {"sold": "2024-03-01T23:30:00.5+02:00", "colour": 7}]
    table = LexClassifier.load(file).predict_table(rows, explain=explain, **OPTIONS)
    assert {"answered", "empty"} <= set(table["status"])
    rows[0]["Te xt"] = rows[0].pop("text")
    found = call(port, "/predict", {"rows": rows, "explain": explain})
    assert found == (200, {"answers": records(table)})
    assert call(port, "/predict", {"rows": [], "explain": explain}) == (200, {"answers": []})


@pytest.mark.parametrize(
    ("row", "column", "cause"),
    [
        ({"text": "bell"}, "price", "missing"),
        (ROW | {"text": 3}, "text", "a string"),
        (ROW | {"price": "cheap"}, "price", "a finite number"),
        (ROW | {"price": np.inf}, "price", "a finite number"),
        (ROW | {"price": 10**400}, "price", "a finite number"),
        (ROW | {"colour": ["red"]}, "colour", "a string, a number"),
        (ROW | {"sold": "01/02/2024"}, "sold", "a date"),
        (ROW | {"sold": "2024-02-30"}, "sold", "a date"),
        (ROW | {"sold": 20240102}, "sold", "a date"),
        ("bell", None, "an object"),
    ],
)
def test_a_bad_row_is_named_with_its_column_and_the_cause(port, row, column, cause):
    status, fault = call(port, "/predict", {"rows": [ROW, row]})
    assert (status, fault["row"], fault["column"]) == (422, 1, column)
    assert cause in fault["cause"]


def test_a_bad_request_names_its_cause_and_the_server_goes_on(port):
    for body, status, cause in [
        ('{"rows": [', 422, "Invalid JSON"),
        (b"\xff", 422, "Invalid JSON"),
        ("[" * 5000, 422, "Invalid JSON"),
        ([ROW], 422, 'Send {"rows": [{"text"'),
        ({"rows": [ROW], "max_error": 0.5}, 422, "max_error"),
        ({"rows": [ROW] * 31}, 413, "at most 30 rows"),
        (" " * 3_000_000, 413, "at most 20,000 bytes"),
        (iter([b" " * 9000] * 3), 413, "at most 20,000 bytes"),  # With no length given.
    ]:
        found, fault = call(port, "/predict", body)
        assert (found, cause in fault["cause"]) == (status, True), fault
    for day in "", "0001-01-01", "9999-12-31T23:59:59-12:00":
        assert call(port, "/predict", {"rows": [ROW | {"sold": day}]})[0] == 200


def test_a_failure_is_logged_without_the_row(port, monkeypatch, caplog):
    def fail(_, x):
        raise ValueError(x["text"][0])

    monkeypatch.setattr("lexjax._estimator.AnswerTable.columns", fail)
    assert call(port, "/predict", {"rows": [ROW]})[0] == 500
    assert "ValueError" in caplog.text
    assert ROW["text"] not in caplog.text


def test_the_descriptions_are_the_models_own(file, port):
    described, api = call(port, "/model")[1], call(port, "/openapi.json")[1]
    kinds = {column["name"]: column["kind"] for column in described["columns"]}
    assert kinds == {"text": "text", "price": "number", "colour": "category", "sold": "date"}
    tree = Taxonomy.from_json(json.dumps(described["hierarchy"]))
    assert tree == LexClassifier.load(file).taxonomy_
    body = api["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]
    row = body["schema"]["properties"]["rows"]["items"]
    assert row["required"] == list(ROW)
    assert row["properties"]["price"]["anyOf"] == [{"type": "number"}, {"type": "null"}]
    (answer,) = call(port, "/predict", {"rows": [ROW]})[1]["answers"]
    assert api["components"]["schemas"]["Answer"]["required"] == list(answer)


def test_the_page_shows_an_answer_as_text_and_loads_nothing_from_elsewhere(port, page):
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    page.goto(address := f"http://127.0.0.1:{port}/")
    for name, cell in ROW.items():
        page.get_by_label(name).fill(str(cell))
    page.get_by_role("button").click()
    (answer,) = call(port, "/predict", {"rows": [ROW], "explain": True})[1]["answers"]
    expect(page.locator("h2")).to_have_text(f"{HTML} > door")
    chance = f"{answer['level_2_probability']:.1%}"
    expect(page.locator(".node").nth(1)).to_have_text(f"door level_2{chance}")
    expect(page.locator("#answer")).to_contain_text(f"For: {answer['evidence_for']}")
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert {url.removeprefix(address) for url in loaded} == {"", "model", "predict"}


def test_the_page_shows_several_labels(page):
    with own_server(create_app(NOTES)) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        page.get_by_label("text").fill("soft cushion, creaky hinge")
        page.get_by_role("button").click()
        rows = {"text": ["soft cushion, creaky hinge"], "price": [np.nan]}
        (labels,) = MultiLabelClassifier.load(NOTES).predict_table(rows)["predicted_labels"]
        expect(page.locator("h2")).to_have_text(", ".join(labels))
        expect(page.locator("#answer")).to_contain_text("cushion (+")


def test_a_picture_comes_as_bytes_and_never_as_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.go_offline(monkeypatch, tmp_path)
    tiny.pose_as(DEFAULT_IMAGE_ENCODER, tiny.IMAGE)
    pictures = [Image.new("RGB", (28, 28), (shade, 0, 0)) for shade in (0, 9, 200, 250, 230)]
    model = LexClassifier(epochs=2, image_size=28, random_state=0)
    model.fit(pictures[:4], ["dark", "dark", "red", "red"]).save("model.safetensors")
    for target in "picture.png", "abcd", (png := io.BytesIO()):
        pictures[-1].save(target, "PNG")
    stored = {file: file.read_bytes() for file in tmp_path.rglob("*.sqlite")}
    with own_server(create_app("model.safetensors")) as port:
        status, fault = call(port, "/predict", {"rows": [{"image": "picture.png"}]})
        assert (status, "no path" in fault["cause"]) == (422, True)
        rows = [{"image": base64.b64encode(png.getvalue()).decode()}, {"image": "abcd"}]
        with pytest.warns(UserWarning, match="row 1: it is not an image"):
            read, unread = call(port, "/predict", {"rows": rows})[1]["answers"]
    assert stored
    assert all(file.read_bytes() == content for file, content in stored.items())
    assert ([read], unread["status"]) == (records(model.predict_table(pictures[-1:])), "empty")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch.")
@pytest.mark.parametrize("workers", [1, 2])
def test_the_command_finishes_its_requests_on_sigterm_and_logs_no_row(workers):
    rows = [{"text": "secret cushion", "price": 70}]
    table = MultiLabelClassifier.load(NOTES).predict_table(pd.DataFrame(rows), top=2)
    with command(NOTES, "--top", 2, "--workers", workers) as (process, port):
        for _ in range(workers * (workers > 1)):  # They say so just before they listen.
            next(line for line in process.stderr if "startup complete" in line)
        while process.poll() is None and not is_listening(port):
            time.sleep(0.05)
        assert call(port, "/predict?secret", {"rows": [{"text": ["secret"]}]})[0] == 422
        client, body = http.client.HTTPConnection("127.0.0.1", port), json.dumps({"rows": rows})
        headers = {"Content-Length": str(len(body)), "Expect": "100-continue"}
        client.request("POST", "/predict", headers=headers)
        assert client.sock.recv(100).startswith(b"HTTP/1.1 100")
        process.terminate()
        log = ""
        while "Waiting for connections" not in log:
            log += next(process.stderr)
        client.send(body.encode())
        assert json.load(client.getresponse()) == {"answers": records(table)}
        client.close()
        log += process.stderr.read()
        assert (process.wait(), "secret" in log, "JAX is loaded: False" in log) == (0, False, True)


def test_a_mistake_in_the_flags_stops_the_command_at_once(file):
    assert "rows are needed" in lexjax("serve", file, "--max-error", 0.001, "--workers", 2).error
    assert "several labels" in lexjax("serve", file, "--max-wrong", 0.1).error
    assert "not a port" in lexjax("serve", file, "--port", 70000).error
