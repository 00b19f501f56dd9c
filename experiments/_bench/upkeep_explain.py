"""Whether the words that an explanation ranks first are those that the answer rests on."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from experiments._bench.upkeep_task import Figures, Task

REMOVED, ROWS = 3, 1000
_WORD = re.compile(r"\w+(?:'\w+)*")
_WHOLE = "(the whole text)"  # An encoder's vector, which is no word to remove.


def measure(task: Task) -> Figures:
    """The mean fall of the margin, on test rows that have a word to spare."""
    model, rng = task.fitted_model(), np.random.default_rng(task.seed)
    texts = [text for text in rng.permutation(task.test.x) if len(_words(text)) > REMOVED][:ROWS]
    found = model.explain(texts)
    by_row = found[found["evidence"] != _WHOLE].groupby("row")
    contests = by_row.head(1)
    texts = [texts[row] for row in contests["row"]]
    removals = {
        "first": [words.unique()[:REMOVED] for _, words in by_row["evidence"]],
        "random": [rng.choice(_words(text), REMOVED, replace=False) for text in texts],
    }
    before = _margins(model, texts, contests)
    first, random = (
        float(np.mean(before - _margins(model, list(map(_without, texts, words)), contests)))
        for words in removals.values()
    )
    return {
        "rows": len(texts),
        "margin": float(before.mean()),
        "fall_without_first_words": first,
        "fall_without_random_words": random,
        "first_over_random": first / random,
    }


def _margins(model: Any, texts: list[str], contests: pd.DataFrame) -> NDArray[np.float64]:
    """log p(answer) − log p(runner-up), for their nodes at the level where they part."""
    p, leaves = model.predict_proba(texts).astype(float), model.taxonomy_.leaves

    def log_probability(paths: pd.Series) -> NDArray[np.float64]:
        nodes = [path[:level] for path, level in zip(paths, contests["level"], strict=True)]
        below = {node: [leaf[: len(node)] == node for leaf in leaves] for node in set(nodes)}
        return np.log(np.sum(p, axis=1, where=[below[node] for node in nodes]))

    return log_probability(contests["answer"]) - log_probability(contests["runner_up"])


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(text)))


def _without(text: str, words: Iterable[str]) -> str:
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return " ".join(re.sub(rf"(?<!\w)(?:{choices})(?!\w)", " ", text).split())
