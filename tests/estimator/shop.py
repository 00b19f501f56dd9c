"""A small catalogue whose classes show in every kind of column.

Each new tree or number of features compiles for seconds, so tests share them where they can.
"""

import warnings

import numpy as np
import pandas as pd
import pytest

from lexjax import LexClassifier
from lexjax._features import EncoderOptions, FeatureEncoder, as_data, column_kinds, is_sparse

LEAVES = [("bike", "bell"), ("bike", "tyre"), ("car", "door"), ("car", "seat")]
WORDS = [["ring", "brass"], ["rubber", "tread"], ["hinge", "handle"], ["leather", "cushion"]]


def catalogue(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    leaf = rng.integers(4, size=rows)
    frame = pd.DataFrame(
        {
            "title": [f"{rng.choice(WORDS[i])} part {rng.integers(10**4)}" for i in leaf],
            "weight": np.exp(leaf + 0.3 * rng.normal(size=rows)),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "listed": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(99, size=rows), "D"),
        }
    )
    return frame, [LEAVES[i] for i in leaf]


def blobs(labels, each=12, spread=0.1, seed=0):
    """Rows of 8 numbers around a centre for each label."""
    centres = np.random.default_rng(0).normal(size=(len(labels), 8))
    noise = np.random.default_rng(seed).normal(size=(len(labels) * each, 8))
    return np.repeat(centres, each, axis=0) + spread * noise, [
        y for y in labels for _ in range(each)
    ]


def quick(**settings):
    return LexClassifier(
        **{"width": 32, "epochs": 5, "protect": "loss", "random_state": 0, **settings}
    )


def warning_of(model, x, y):
    """The first warning of `fit`, which is stopped there."""
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning) as caught:
        model.fit(x, y)
    return str(caught.value)


def encoder_of(x, kinds=None):
    """The features that the estimator would learn from, with no row taken for a repeat."""
    kinds = {} if is_sparse(x := as_data(x)) else column_kinds(x, kinds)
    return FeatureEncoder.fit(x, kinds, np.arange(x.shape[0]), EncoderOptions())


def encoded(encoder, x):
    return encoder(as_data(x)).matrix().toarray()
