"""hiclass and a flat SVM, as a careful user would set them up."""

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC

import lexjax

NAMES = ("lexjax", "hiclass", "flat SVM")


def make_model(name: str, kind: str, seed: int) -> Any:
    """An estimator whose labels are level columns. `kind` is "text", "table" or "pixels"."""
    if name == "lexjax":
        return lexjax.LexClassifier(random_state=seed)
    if name == "flat SVM":
        svm = LinearSVC(random_state=seed) if kind == "text" else SVC(C=10)
        return _Flat(make_pipeline(_features(kind), svm))
    try:
        from hiclass import LocalClassifierPerParentNode
    except ImportError:
        raise ImportError("This comparison needs hiclass: pip install hiclass.") from None
    local = LogisticRegression(C=10 if kind == "text" else 1, max_iter=300)
    return make_pipeline(_features(kind), LocalClassifierPerParentNode(local))


def _features(kind: str) -> Any:
    if kind != "text":
        return StandardScaler() if kind == "table" else MaxAbsScaler()
    return make_union(  # The n-grams that lexjax uses.
        TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )


class _Flat:
    """Has `model` tell the leaves apart, with no knowledge of the tree."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, x: Any, y: np.ndarray) -> None:
        self.leaves, classes = np.unique(y, axis=0, return_inverse=True)
        self.model.fit(x, classes.ravel())

    def predict(self, x: Any) -> np.ndarray:
        return self.leaves[self.model.predict(x)]
