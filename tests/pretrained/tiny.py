"""Encoders with random weights that load at once, for tests of whatever uses one."""

import shutil
from pathlib import Path

RECORDED = Path(__file__).parent / "recorded"
IMAGE = RECORDED / "dinov2"  # 32 features of 28 × 28 pixels. It tells colours apart.
TEXT = RECORDED / "bert"  # 32 features of the first 46 letters. It tells words apart.
OTHER_IMAGE = RECORDED / "vit"
OTHER_TEXT = RECORDED / "distilbert"
REVISION = "1" * 40


def go_offline(monkeypatch, folder):
    """Keep the hub's client off the network, and both caches in `folder`; new processes too."""
    from huggingface_hub import constants

    monkeypatch.setenv("LEXJAX_CACHE_DIR", str(folder / "lexjax"))
    monkeypatch.setenv("HF_HUB_CACHE", str(folder / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def pose_as(name, encoder, revision=REVISION):
    """After `go_offline`: put an encoder in the hub's cache, as if downloaded under `name`."""
    from huggingface_hub import constants

    assert constants.HF_HUB_OFFLINE, "call go_offline first, to spare the real cache"
    repository = Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
    shutil.copytree(encoder, repository / "snapshots" / revision, dirs_exist_ok=True)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(revision)
