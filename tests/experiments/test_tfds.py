"""The download, from a server on loopback."""

import functools
import http.server
import sys
import threading

import pytest

from experiments import _tfds
from tests.experiments.cifar_files import assert_whole, write_archive


@pytest.fixture
def server(tmp_path, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets", reason="needs the tfds extra")
    archive = write_archive(tmp_path / "site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=archive.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}/{archive.name}"
        builder = tfds.builder_cls("cifar10")
        official = builder._cifar_info.fget
        monkeypatch.setattr(
            builder, "_cifar_info", property(lambda b: official(b)._replace(url=url))
        )
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield site
        site.shutdown()


def stop(server):
    server.shutdown()
    server.server_close()


def test_one_download_gives_the_official_files_in_their_order(server, capsys):
    assert_whole(*_tfds.load("cifar10"))
    stop(server)
    assert_whole(*_tfds.load("cifar10"))
    assert not capsys.readouterr().out


def test_a_copy_that_another_program_prepared(server, tmp_path):
    tfds = sys.modules["tensorflow_datasets"]
    tfds.builder("cifar10", data_dir=tmp_path / "tfds").download_and_prepare()
    stop(server)
    assert_whole(*_tfds.load("cifar10"))


def test_no_network(server):
    stop(server)
    with pytest.raises(OSError, match=r"Check the network.*--data-dir"):
        _tfds.load("cifar10")


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[tfds\]'.*--data-dir"):
        _tfds.load("cifar10")
