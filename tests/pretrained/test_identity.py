"""Which encoder is opened, and which is refused."""

import json
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from huggingface_hub import errors
from safetensors.numpy import load_file, save_file

from lexjax.pretrained import _source, load_backbone
from lexjax.pretrained._embed import open_encoder
from tests.pretrained import tiny

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(tiny.RECORDED / name, tmp_path / "copy")


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))


def edit_weights(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors")


@pytest.mark.parametrize(
    ("name", "digest"),
    [("bert", "48cf0bff489bb04e"), ("dinov2", "663c7d3811c93153"), ("resnet", "5a9987fd4cc1e00d")],
)
def test_the_digests_that_saved_models_hold_never_change(name, digest):
    assert open_encoder(tiny.RECORDED / name).identity["digest"][:16] == digest


def test_a_model_gets_its_own_revision_after_the_name_has_moved_on():
    tiny.pose_as("some/name", tiny.IMAGE)
    identity = json.loads(json.dumps(open_encoder("some/name", image_size=21).identity))
    assert (identity["name"], identity["revision"]) == ("some/name", tiny.REVISION)
    tiny.pose_as("some/name", tiny.OTHER_IMAGE, "2" * 40)
    _source._snapshot.cache_clear()  # As in a later process.
    assert open_encoder("some/name").identity["digest"] != identity["digest"]
    assert open_encoder("some/name", expect=identity).identity == identity
    assert open_encoder(f"some/name@{tiny.REVISION}", image_size=21).identity == identity
    # A folder with the same files is the same encoder.
    assert open_encoder(tiny.IMAGE, expect=identity).identity["image_size"] == 21
    with pytest.raises(ValueError, match="image size 21, not 28"):
        open_encoder(tiny.IMAGE, image_size=28, expect=identity)
    for other in (tiny.OTHER_IMAGE, tiny.TEXT):
        with pytest.raises(ValueError, match=f"fitted with the encoder some/name@1.*{other.name}"):
            open_encoder(other, expect=identity)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("bert", lambda f: edit_weights(f, lambda all: {k: v * 2 for k, v in all.items()})),
        ("bert", lambda f: edit(f / "1_Pooling/config.json", pooling_mode="cls")),
        ("bert", lambda f: edit(f / "tokenizer.json", normalizer=None)),
        ("bert", lambda f: edit(f / "config.json", num_attention_heads=4)),
        ("dinov2", lambda f: edit(f / "preprocessor_config.json", image_mean=[0, 0, 0])),
    ],
)
def test_a_folder_changed_in_place_is_another_encoder(name, change, copy):
    folder = copy(name)
    identity = open_encoder(folder).identity
    for file in folder.rglob("*.json"):  # As git on Windows may; this changes nothing.
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert open_encoder(folder, expect=identity).identity == identity
    change(folder)
    with pytest.raises(ValueError, match="other weights or settings"):
        open_encoder(folder, expect=identity)


def test_the_older_layout_of_a_sentence_encoder(copy):
    folder, texts = copy("distilbert"), ["a bell", "a long text " * 9]
    flags = {"pooling_mode_mean_tokens": False, "pooling_mode_max_tokens": True}
    (folder / "1_Pooling/config.json").write_text(json.dumps(flags | {"include_prompt": True}))
    edit(folder / "tokenizer_config.json", model_max_length=1e30)
    edit(folder / "sentence_bert_config.json", max_seq_length=48)
    old = {"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}
    renamed = {f"embeddings.{new}": f"embeddings.{name}" for new, name in old.items()}
    edit_weights(folder, lambda all: {renamed.get(k, k): v for k, v in all.items()})
    np.testing.assert_array_equal(
        open_encoder(folder).embed(texts)[0], open_encoder(tiny.OTHER_TEXT).embed(texts)[0]
    )


@pytest.mark.parametrize(
    ("name", "file", "changes", "feature"),
    [
        ("bert", "config.json", {"model_type": "gpt2"}, "the architecture 'gpt2'"),
        ("bert", "config.json", {"auto_map": {"AutoModel": "own.Model"}}, "code of its own"),
        ("bert", "config.json", {"position_embedding_type": "alibi"}, "alibi positions"),
        ("bert", "config.json", {"hidden_act": "swish"}, "the activation swish"),
        ("bert", "1_Pooling/config.json", {"pooling_mode": ["cls", "max"]}, "cls and max"),
        ("mpnet", "1_Pooling/config.json", {"include_prompt": False}, "the prompt out"),
        ("dinov2", "config.json", {"use_swiglu_ffn": True}, "SwiGLU"),
        ("vit", "preprocessor_config.json", {"do_center_crop": True, "crop_size": 16}, "cropping"),
        ("vit", "config.json", {"num_channels": 1}, "not RGB"),
        ("resnet", "config.json", {"downsample_in_bottleneck": True}, "downsample_in_bottleneck"),
        ("timm", "config.json", {"architecture": "resnet50d"}, "resnet50d"),
        ("timm", "config.json", {"model_args": {"output_stride": 8}}, "output_stride"),
    ],
)
def test_what_would_be_run_wrongly_is_refused_with_what_works(name, file, changes, feature, copy):
    folder = copy(name)
    edit(folder / file, **changes)
    with pytest.raises(ValueError, match=f"{feature}.*DINOv2, ViT and ResNet.*BERT"):
        open_encoder(folder)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "no model.safetensors.*never read"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("config.json", None, "has no config.json"),
        ("config.json", '{"model_type": "be', "config.json is damaged"),
        ("config.json", '{"model_type": "bert"}', "missing or of the wrong type"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", "{}", "tokenizer.json is damaged"),
        ("1_Pooling/config.json", None, "has no 1_Pooling"),
        ("modules.json", '[{"type": "sentence_transformers.models.Dense"}]', "a Dense module"),
    ],
)
def test_a_folder_with_a_file_missing_or_damaged(file, content, message, copy):
    folder = copy("bert")
    (folder / file).unlink() if content is None else (folder / file).write_text(content)
    with pytest.raises(ValueError, match=message):
        open_encoder(folder)


def test_weights_that_are_missing_or_ruined(copy):
    folder = copy("bert")
    edit_weights(folder, lambda all: {name: array * np.nan for name, array in all.items()})
    with pytest.raises(ValueError, match="weights are damaged"):
        open_encoder(folder).embed(["a"])
    edit(folder / "config.json", num_hidden_layers=3)
    with pytest.raises(ValueError, match=r"lacks the weights encoder\.layer\.2"):
        open_encoder(folder)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("./gone", "does not exist"),
        ("models/my/encoder", "does not exist"),
        (tiny.IMAGE / "gone", "does not exist"),
        (tiny.IMAGE / "model.safetensors", "is a file"),
        ("my encoder", "neither a folder nor"),
        ("", "a name on Hugging Face or a folder"),
        (5, "a name on Hugging Face or a folder"),
    ],
)
def test_what_names_no_encoder(name, message):
    with pytest.raises(ValueError, match=message):
        open_encoder(name)


@pytest.mark.parametrize("size", [0, 15, 1025, 28.0, "28", True])
def test_a_bad_image_size(size):
    with pytest.raises(ValueError, match="`image_size` must be"):
        open_encoder(tiny.IMAGE, image_size=size)


def test_with_no_network_the_message_says_how_to_use_a_folder():
    with pytest.raises(OSError, match=r"hf download some/name --local-dir .*--encoder"):
        open_encoder("some/name")
    with pytest.raises(OSError, match=f"hf download some/name --revision {tiny.REVISION} "):
        open_encoder("some/name", expect={"name": "some/name", "revision": tiny.REVISION})


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.RepositoryNotFoundError, "neither a folder nor a public model"),
        (errors.GatedRepoError, "is gated"),
        (errors.RevisionNotFoundError, "has no revision v2"),
    ],
)
def test_what_the_hub_refuses(error, message, monkeypatch):
    refusal = mock.Mock(side_effect=error("no", response=mock.Mock(headers={})))
    monkeypatch.setattr("huggingface_hub.snapshot_download", refusal)
    with pytest.raises(ValueError, match=message):
        open_encoder("some/name@v2")


def test_weights_are_downloaded_only_for_an_encoder_that_can_run(copy, monkeypatch):
    folder = copy("bert")
    (folder / "model.safetensors").unlink()
    tiny.pose_as("some/bert", folder)
    edit(folder / "config.json", model_type="llama")
    tiny.pose_as("some/llama", folder)
    download = mock.Mock(side_effect=lambda name, **_: tiny.pose_as(name, tiny.TEXT))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(ValueError, match="llama"):
        open_encoder("some/llama")
    assert open_encoder("some/bert").width == 32
    download.assert_called_once_with("some/bert", filename="model.safetensors", revision="1" * 40)


@pytest.mark.parametrize(("module", "name"), [("tokenizers", None), ("huggingface_hub", "a/b")])
def test_a_missing_extra_says_what_to_install(module, name, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"pip install '\.\[pretrained\]'"):
        load_backbone(name or tiny.TEXT)


def test_a_new_process_loads_the_extra_only_on_use_and_no_other_framework():
    tiny.pose_as("some/name", tiny.TEXT)
    program = """
import sys
from lexjax.pretrained import load_backbone
assert not {"PIL", "huggingface_hub", "tokenizers"} & set(sys.modules)
assert load_backbone("some/name").width == 32
assert not {"torch", "tensorflow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
