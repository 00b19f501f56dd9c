"""The download, from a server on loopback."""

import functools
import http.server
import sys
import threading

import numpy as np
import pytest

from experiments import fashion_mnist
from experiments._data.tfds import load
from tests.experiments import idx_files
from tests.experiments.cifar_files import assert_whole, write_archive, write_cifar100


@pytest.fixture
def server(tmp_path, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets", reason="needs the tfds extra")
    archive = write_archive(tmp_path / "site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=archive.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}/"
        for name in ("cifar10", "cifar100"):
            builder = tfds.builder_cls(name)

            def local(self, official=builder._cifar_info.fget):
                return official(self)._replace(url=url + official(self).url.rpartition("/")[2])

            monkeypatch.setattr(builder, "_cifar_info", property(local))
        monkeypatch.setattr(tfds.builder_cls("fashion_mnist"), "URL", url)
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield site
        site.shutdown()


def stop(server):
    server.shutdown()
    server.server_close()


def test_one_download_gives_the_official_files_in_their_order(server, capsys):
    assert_whole(*load("cifar10"))
    stop(server)
    assert_whole(*load("cifar10"))
    assert not capsys.readouterr().out


def test_a_copy_that_another_program_prepared(server, tmp_path):
    tfds = sys.modules["tensorflow_datasets"]
    tfds.builder("cifar10", data_dir=tmp_path / "tfds").download_and_prepare()
    stop(server)
    assert_whole(*load("cifar10"))


def test_a_system_without_array_record(server, monkeypatch):
    for name in ["array_record", *(name for name in sys.modules if "array_record." in name)]:
        monkeypatch.setitem(sys.modules, name, None)
    assert_whole(*load("cifar10"))


def test_cifar100(server, tmp_path):
    write_cifar100(tmp_path / "site")
    assert_whole(*load("cifar100"), first_class=90)


def test_fashion_mnist_is_the_same_either_way(server, tmp_path, monkeypatch):
    for size in ("_TRAIN_EXAMPLES", "_TEST_EXAMPLES"):
        monkeypatch.setattr(f"tensorflow_datasets.image_classification.mnist.{size}", 12)
    files = fashion_mnist.load_data(idx_files.write_folder(tmp_path / "site"))
    download = fashion_mnist.load_data(None)
    np.testing.assert_equal((download.train, download.test), (files.train, files.test))


def test_no_network(server):
    stop(server)
    with pytest.raises(OSError, match=r"Check the network.*--data-dir"):
        load("cifar10")


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[tfds\]'.*--data-dir"):
        load("cifar10")
