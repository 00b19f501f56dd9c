"""CIFAR-10 as a user's pictures would lie: a few PNG files in folders that spell the tree."""

import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lexjax
from experiments._data.cifar_files import read_cifar10
from experiments._data.dataset import Split
from experiments.cifar10 import PATHS
from lexjax.pretrained import DEFAULT_IMAGE_ENCODER, open_encoder, read_folder, require

Result = tuple[dict[str, Any], list[list[str]]]  # The record, and a table of it.

CANDIDATES = (
    "facebook/dinov2-small:224",
    "facebook/dinov2-small:112",
    "facebook/dinov2-base:112",
    "timm/resnet18.a1_in1k:224",
)


def cifar10(data: Path, train_per_class: int, test_per_class: int, encoder: str | None) -> Result:
    """Fit on a few of CIFAR-10's images, from an empty cache and again, and test."""
    train, test = read_cifar10(data)
    identity = open_encoder(encoder or DEFAULT_IMAGE_ENCODER).identity  # The download is not timed.
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(os.environ, LEXJAX_CACHE_DIR=scratch),
    ):
        x, y = _as_folders(train, Path(scratch, "train"), train_per_class)
        test_x, test_y = _as_folders(test, Path(scratch, "test"), test_per_class)
        clock = [time.perf_counter()]
        for _ in range(2):
            model = lexjax.LexClassifier(encoder=encoder, image_root=scratch, random_state=0)
            model.set_params(verbose=True).fit(x, y)
            clock.append(time.perf_counter())
        accuracy = (model.predict(test_x) == np.array(test_y)).cumprod(axis=1).mean(axis=0)
        clock.append(time.perf_counter())
    seconds = dict(zip(("fit", "second fit", "predict"), np.diff(clock).round(1), strict=True))
    sizes = {"train_size": len(y), "test_size": len(test_y)}
    return {"encoder": identity, **sizes, "accuracy": accuracy.tolist(), "seconds": seconds}, [
        ["encoder", "accuracy by level (%)", *(f"{step} (s)" for step in seconds)],
        [identity["name"], percentages(accuracy), *map(str, seconds.values())],
    ]


def encoders(data: Path, train_per_class: int, candidates: Sequence[str]) -> Result:
    """Compare image encoders by cross-validation on CIFAR-10's training images."""
    records, table = [], [["encoder", "size", "accuracy by level (%)"]]
    with tempfile.TemporaryDirectory() as scratch:
        x, y = _as_folders(read_cifar10(data)[0], Path(scratch), train_per_class)
        classes = [PATHS.index(path) for path in y]
        for candidate in candidates:
            name, _, size = candidate.rpartition(":")
            if not size.isdecimal():
                raise ValueError(f"Write a candidate as {CANDIDATES[0]}, not as {candidate}.")
            encoder = open_encoder(name, image_size=int(size))
            vectors, _ = encoder.embed(x["image"], progress=True)
            probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            guess = cross_val_predict(probe, vectors, classes, cv=min(10, train_per_class))
            accuracy = (np.array(PATHS)[guess] == np.array(y)).mean(axis=0)
            records.append({"encoder": encoder.identity, "accuracy": accuracy.tolist()})
            table.append([name, size, percentages(accuracy)])
    return {"train_size": len(y), "candidates": records}, table


def percentages(shares: Sequence[float]) -> str:
    """One cell of a table."""
    return " / ".join(f"{100 * share:.1f}" for share in shares)


def _as_folders(split: Split, root: Path, per_class: int) -> tuple[pd.DataFrame, list[Any]]:
    order = np.random.default_rng(0).permutation(len(split.classes))
    for number, path in enumerate(PATHS):
        folder = root.joinpath(*path)
        folder.mkdir(parents=True)
        for row in order[split.classes[order] == number][:per_class]:
            require("PIL.Image").fromarray(split.images[row]).save(folder / f"{row}.png")
    files, labels = read_folder(root)
    return pd.DataFrame({"image": list(map(str, files))}), labels
