import pytest

from tests.pretrained import tiny


@pytest.fixture
def offline(monkeypatch, tmp_path_factory):
    """No network, and empty caches in the folder that this returns."""
    folder = tmp_path_factory.mktemp("caches")
    tiny.go_offline(monkeypatch, folder)
    return folder
