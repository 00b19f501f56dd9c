"""CLINC150 with n-grams and with an encoder, and what becomes of requests that fit no class."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import lexjax
from experiments._bench.pretrained_images import Result, percentages
from lexjax.pretrained import open_encoder

ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
MAX_ERRORS = (None, 0.05, 0.01)
_LEVELS = ["domain", "intent"]
_NONE = "none of these"


def clinc150(data: Path, encoder: str) -> Result:
    """Fit on CLINC150, with and without a class for a quarter of its out-of-scope requests."""
    train, test, outside = (
        pd.read_csv(data / f"{name}.csv", keep_default_na=False)
        for name in ("train", "test", "out_of_scope")
    )
    taught = outside.sample(frac=0.25, random_state=0)
    with_class = pd.concat([train, taught.assign(domain=_NONE, intent="")], ignore_index=True)
    records = []
    table = [["features", "max_error", "accuracy (%)", "out of scope", "at the root", _NONE]]
    for features, name in (("n-grams", None), ("encoder", encoder)):
        for rows, strangers in ((train, outside), (with_class, outside.drop(taught.index))):
            model = lexjax.LexClassifier(encoder=name, random_state=0, verbose=True)
            model.fit(rows[["text"]], rows[_LEVELS])
            label = features if rows is train else f"{features} and a class"
            for max_error in MAX_ERRORS:
                accuracy, counts = _scores(model, test, strangers, max_error)
                settings = {"features": label, "max_error": max_error}
                records.append({**settings, "accuracy": accuracy, **counts})
                figures = percentages(accuracy), *map(str, counts.values())
                table.append([label, str(max_error or ""), *figures])
    return {"encoder": open_encoder(encoder).identity, "runs": records}, table


def _scores(
    model: Any, test: pd.DataFrame, strangers: pd.DataFrame, max_error: float | None
) -> tuple[list[float], dict[str, int]]:
    is_right = model.predict(test[["text"]], max_error=max_error) == test[_LEVELS].to_numpy()
    domains = model.predict(strangers[["text"]], max_error=max_error)[:, 0]
    return is_right.cumprod(axis=1).mean(axis=0).tolist(), {
        "out_of_scope": len(domains),
        "at_the_root": int(np.sum(domains == "")),
        "none_of_these": int(np.sum(domains == _NONE)),
    }
