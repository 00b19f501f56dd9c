"""Short notes on parts, each of which names one or two."""

import numpy as np
import pandas as pd

from lexjax.multilabel import Graph

GRAPH = Graph.from_edges([("bike", "seat"), ("car", "seat"), ("car", "door"), ("bike", "bell")])
WORDS = {"seat": "soft cushion", "door": "creaky hinge", "bell": "brass chime"}


def notes(rows, seed=0):
    """The text tells the parts, but for the bell, which the price tells."""
    rng = np.random.default_rng(seed)
    labels = [
        rng.choice(list(WORDS), rng.integers(1, 3), replace=False).tolist() for _ in range(rows)
    ]
    texts = [" and ".join(["a note", *(WORDS[n] for n in row if n != "bell")]) for row in labels]
    prices = rng.uniform(0, 40, rows).round(2) + [60 * ("bell" in row) for row in labels]
    return pd.DataFrame({"text": texts, "price": prices}), labels
