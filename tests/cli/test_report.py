"""The page, its curves, and the baseline on it."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import calibration_curve
from sklearn.svm import LinearSVC

import lexjax as library
from lexjax._cli import baseline, linear
from lexjax._cli.answers import Answers
from lexjax._report import charts
from tests.cli.shop import lexjax, products, save

ATTACK = '<script>alert("x")</script><img src=x>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(dict(attributes))

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def random_answers():
    tax = library.Taxonomy.from_paths([(a, b) for a in "ab" for b in "xy"])
    rng = np.random.default_rng(0)
    p = rng.dirichlet([0.4] * 4, 3000).astype(np.float32)
    y = tax.encode(tax.leaves)[(rng.random((3000, 1)) > p.cumsum(axis=1)[:, :3]).sum(axis=1)]
    return tax, p, y, Answers.of([p[:1000], p[1000:]], tax)


def test_fit_reports_its_held_out_rows(fitted):
    folder, result = fitted
    page = Page((folder / "report.html").read_text("utf-8"))
    titles = {"Accuracy by level", "Error against coverage", "Calibration", "The tree"}
    assert titles | {"Commonest confusions", "flat linear", "majority class"} <= set(page.texts)
    assert any("40 held-out rows of train.csv" in text for text in page.texts)
    assert any("of 160 training rows" in text for text in page.texts)
    assert set(result.out.splitlines()[3].split()) <= set(page.texts)


def test_the_page_stands_alone_and_a_users_text_stays_text(model, new, tmp_path):
    file = save(new[:2].assign(text=ATTACK, part=ATTACK), tmp_path / "<b>.csv")
    assert lexjax("evaluate", model, file, "--report", tmp_path / "r.html").status == 0
    page = Page((tmp_path / "r.html").read_text("utf-8"))
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert any(text.startswith(f"text: {ATTACK}") for text in page.texts)
    assert f"row 2, bike > {ATTACK}" in page.texts


def test_the_curve_lies_on_the_librarys(random_answers):
    tax, p, y, answers = random_answers
    curve = library.coverage_curve(p, y, tax)
    for line, coverage in zip(charts.coverage_lines(answers, y), curve.coverage.T, strict=True):
        points = np.column_stack([coverage, curve.error])
        assert np.abs(line[:, None] - points).sum(axis=2).min(axis=1).max() < 1e-9
        np.testing.assert_allclose(line[[0, -1]], points[[0, -1]])


def test_calibration_is_scikit_learns(random_answers):
    _, _, y, answers = random_answers
    right, sure = calibration_curve(
        answers.path[:, 0] == y[:, 0], answers.confidence[:, 0], n_bins=10, strategy="uniform"
    )
    np.testing.assert_allclose(charts.calibration_bins(answers, y)[0][:, :2].T, [sure, right], 1e-5)


@pytest.mark.parametrize("leaves", [2, 4])
def test_the_baseline_is_as_good_as_a_plain_svm(leaves, model):
    model = library.LexClassifier.load(model)
    train, test = (products(400, seed).query(f"index % 4 < {leaves}") for seed in (3, 4))
    baseline.attach(model, train, pd.Series(zip(train["kind"], train["part"], strict=True)), None)
    svm = LinearSVC().fit(model._matrix(train), train.index % 4)
    plain = svm.score(model._matrix(test), test.index % 4)
    assert np.mean(baseline.predict(model, test) == test.index % 4) >= plain - 0.02 > 0.65


def test_the_page_says_when_the_baseline_saw_a_sample(model, fitted, tmp_path, monkeypatch):
    model, train = library.LexClassifier.load(model), products(200)
    monkeypatch.setattr(baseline, "_NON_ZEROS", 2000)
    baseline.attach(model, train, pd.Series(zip(train["kind"], train["part"], strict=True)), None)
    model.save(tmp_path / "m")
    lexjax("evaluate", tmp_path / "m", fitted[0] / "train.csv", "--report", tmp_path / "r.html")
    assert re.search(r"a sample of \d+ of the 200", (tmp_path / "r.html").read_text("utf-8"))


def test_with_too_many_classes_for_the_svm_every_class_is_still_learnt(monkeypatch):
    monkeypatch.setattr(linear, "_TABLE", 100 * 30)
    monkeypatch.setattr(linear, "_SMALL_TABLE", 0)
    y = np.random.default_rng(0).permutation(1000) % 100
    x = sparse.identity(100, format="csr")[y]
    flat = linear.fit(x, y, np.ones(1000), dense=0)
    assert (flat.rows, flat.predict(x).tolist()) == (1000, y.tolist())
