import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from lexjax._features.ngrams import Ngrams
from tests.estimator.shop import catalogue


def fitted(texts, most=10**6):
    return Ngrams.fit(pd.Series(texts, name=0), most)


def test_the_features_are_scikit_learns():
    train = [*catalogue()[0]["title"], "A a a, Ring-ring!", ""]
    new = [*catalogue(20, seed=1)[0]["title"], "ring  RING\nring", "zzz"]
    oracles = [
        TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    ]
    expected = sparse.hstack([oracle.fit(train).transform(new) for oracle in oracles])
    np.testing.assert_allclose(
        fitted(train)(pd.DataFrame(new)).features.toarray(), expected.toarray(), atol=1e-6
    )


def test_the_commonest_are_kept():
    ngrams = fitted(["a b", "a c", "a b"], most=6)
    assert (ngrams.words, ngrams.size) == (["a", "a b", "b"], 6)


def test_unicode_forms_are_one_text():
    rows = fitted(["café straße"])(
        pd.DataFrame(["café straße", "CAFE\u0301 STRASSE"])
    ).features.toarray()
    np.testing.assert_array_equal(rows[0], rows[1])


@pytest.mark.parametrize("texts", [["🙂", "🙁"], ["?!", "..."]])
def test_texts_with_no_words_still_differ(texts):
    rows = fitted(texts)(pd.DataFrame([*texts, ""])).features.toarray()
    np.testing.assert_allclose(rows @ rows.T, np.diag([1, 1, 0]), atol=1e-6)
