"""Make the tiny encoders in recorded/, and record what their publishers' libraries compute.

pip install torch torchvision transformers sentence-transformers timm
python -m tests.pretrained.record tiny
python -m tests.pretrained.record real
"""

import shutil
import string
import sys
from importlib.metadata import version

import numpy as np

from tests.pretrained.samples import REAL, TEXTS, images
from tests.pretrained.tiny import RECORDED

if __name__ == "__main__":  # The test suite imports this file too, and has none of these.
    import sentence_transformers as st
    import timm
    import torch
    import transformers as tf

SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
COLOURS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.25, 0.3]}


def shaken(model):
    """With every array random, so that no zero bias or unit scale can hide a mistake."""
    torch.manual_seed(0)
    for name, array in model.state_dict().items():
        if array.is_floating_point():
            is_scale = array.ndim == 1 and not name.endswith(("bias", "mean"))
            spread = array[0].numel() ** -0.5 if array.ndim in (2, 4) else 0.3
            array.uniform_(0.5, 1.5) if is_scale else array.normal_(0, spread)
    return model


def make_image_encoders():
    sizes = {**SMALL, "hidden_size": 32, "mlp_ratio": 1, "image_size": 35, "patch_size": 7}
    crop = {"size": {"shortest_edge": 32}, "crop_size": {"height": 28, "width": 28}}
    vit = tf.ViTConfig(**SMALL, intermediate_size=24, image_size=24, patch_size=8)
    resnet = tf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 24], depths=[2, 1])
    for name, (model, processor) in {
        "dinov2": (tf.Dinov2Model(tf.Dinov2Config(**sizes)), tf.BitImageProcessor(**crop)),
        "vit": (tf.ViTForImageClassification(vit), tf.ViTImageProcessor(size=24, **COLOURS)),
        "resnet": (
            tf.ResNetForImageClassification(resnet),
            tf.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.8, **COLOURS),
        ),
    }.items():
        shaken(model).save_pretrained(RECORDED / name)
        processor.save_pretrained(RECORDED / name)
    model = timm.create_model("resnet18", channels=(4, 4, 8, 8), num_classes=0)
    model.pretrained_cfg["input_size"] = (3, 64, 64)
    timm.models._hub.save_for_hf(shaken(model), RECORDED / "timm", safe_serialization=True)


def make_text_encoders():
    letters = string.ascii_lowercase + string.digits
    pieces = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    tokenizer = tf.BertTokenizer(vocab={p: i for i, p in enumerate(pieces)}, model_max_length=64)
    sizes = {"vocab_size": len(pieces), "max_position_embeddings": 66, "pad_token_id": 1}
    usual = {**SMALL, **sizes, "intermediate_size": 24}
    distil = tf.DistilBertConfig(**sizes, dim=16, n_layers=2, n_heads=2, hidden_dim=24)
    for name, (model, pooling) in {
        "bert": (tf.BertModel(tf.BertConfig(**usual | {"hidden_size": 32})), "mean"),
        "distilbert": (tf.DistilBertModel(distil), "max"),
        "mpnet": (tf.MPNetModel(tf.MPNetConfig(**usual)), "cls"),
        "roberta": (tf.RobertaForMaskedLM(tf.RobertaConfig(**usual, hidden_act="gelu_new")), None),
        "xlm-roberta": (tf.XLMRobertaForMaskedLM(tf.XLMRobertaConfig(**usual)).bfloat16(), None),
    }.items():
        folder = str(RECORDED / name)
        shaken(model).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        if pooling:
            modules = st.sentence_transformer.modules
            steps = [modules.Transformer(folder, max_seq_length=48)]
            steps.append(modules.Pooling(model.config.hidden_size, pooling))
            steps += [modules.Normalize()] if name == "bert" else []
            prompt = (
                {"prompts": {"q": "ask "}, "default_prompt_name": "q"} if name == "mpnet" else {}
            )
            st.SentenceTransformer(modules=steps, **prompt).save(folder, create_model_card=False)


def image_outputs(name, size=None):
    if "timm" in name:
        source = "hf-hub" if name in REAL else "local-dir"
        extra = {} if name in REAL else {"channels": (4, 4, 8, 8)}
        model = timm.create_model(f"{source}:{name}", pretrained=True, num_classes=0, **extra)
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        return model.eval()(torch.stack([transform(image) for image in images()]))
    model = tf.AutoModel.from_pretrained(name)
    processor = tf.AutoImageProcessor.from_pretrained(name, backend="pil")
    sizes = {"size": {"height": size, "width": size}} if size else {}
    inputs = processor(images(), return_tensors="pt", **sizes)
    if "resnet" in name:
        return model(**inputs).pooler_output.flatten(1)
    options = {"interpolate_pos_encoding": True} if size else {}
    return model(**inputs, **options).last_hidden_state[:, 0]


def outputs(name):
    if any(family in name for family in ("dinov2", "vit", "resnet", "timm")):
        return image_outputs(name).numpy()
    return st.SentenceTransformer(name, model_kwargs={"dtype": torch.float32}).encode(TEXTS)


def main(which):
    torch.set_grad_enabled(False)
    if which == "tiny":
        for folder in RECORDED.glob("*/"):
            shutil.rmtree(folder)
        make_image_encoders()
        make_text_encoders()
        recorded = {folder.name: outputs(str(folder)) for folder in RECORDED.glob("*/")}
        recorded["vit-43"] = image_outputs(str(RECORDED / "vit"), 43).numpy()
    else:
        recorded = {name: outputs(name) for name in REAL}
    libraries = [f"{n} {version(n)}" for n in ("transformers", "sentence-transformers", "timm")]
    np.savez(RECORDED / f"{which}.npz", libraries=libraries, **recorded)


if __name__ == "__main__":
    main(sys.argv[1])
