"""The scikit-learn estimator."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from lexjax._answers.metrics import evaluate, weighted_f1
from lexjax._base import warn
from lexjax._core.heads import Protect, check_options
from lexjax._estimator import holdout, model_file, recipe
from lexjax._estimator.calibration import Calibration
from lexjax._estimator.embeddings import EncoderOptions, Source
from lexjax._estimator.examples import (
    checked_weights,
    labelled_rows,
    labelled_table,
    usable_rows,
    warn_of_unreadable,
)
from lexjax._estimator.features import FeatureEncoder
from lexjax._estimator.fitting import Fitter, Rows
from lexjax._estimator.giveaways import warn_of_giveaways
from lexjax._estimator.inputs import Column, Table, as_table, is_named
from lexjax._estimator.kinds import Kind
from lexjax._estimator.labels import as_answers, as_classes, guesses
from lexjax._estimator.network import Network
from lexjax._estimator.settings import check_settings
from lexjax._taxonomy import UNKNOWN, ShortLabels, Taxonomy


class LexClassifier(ClassifierMixin, BaseEstimator):
    """A small network under lex heads, for tables, texts and images, with no settings to tune.

    `X` is an array, a sparse matrix, a list of texts or of images, or a data frame that mixes
    numbers, dates, categories, texts and image paths. `y` is level columns or a list of paths,
    which may differ in length or stop at an inner node.

    Args:
        taxonomy: The tree, if it is not just that of the labels.
        sep: Makes a label a string such as "bike>bell", in `y`, `predict` and `classes_`.
        short_labels: Whether a label that stops at an inner node is partial, or a "final" answer.
        column_kinds: For columns that would be misunderstood, "number", "date", "category",
            "text", "image" or "ignore", by name.
        encoder: A pretrained encoder, by its name on Hugging Face or as a folder; or a list of one
            for texts and one for images. By default texts get n-grams, and images DINOv2-small.
        image_size: The side in pixels at which the encoder sees an image.
        width: Of the last shared layer. "auto" is 256, or 512 for more than 500 leaves.
        protect: As in `lex_heads`. "auto" is "logits" for a small tree, and else "loss".
        epochs: The most passes over the rows; with none held out, their exact number.
        validation_fraction: The share of rows to hold out. "auto" is 10 to 20%, up to 10,000 rows.
        random_state: Fixes the held-out rows, the first weights and the order of the batches.
        verbose: Whether to show progress on standard error.

    Attributes:
        taxonomy_: The tree. The columns of `predict_proba` follow its leaves.
        classes_: The leaves' paths, or with `sep` their strings.
        column_kinds_: How each column was understood.
        held_out_: `lexjax.evaluate` on the held-out rows, before they were trained on; or None.
        history_: Each epoch's training "losses" and "held_out_loss".
        width_, protect_: What the network was trained with.

    >>> texts = ["brass bell", "loud bell", "road tyre", "thin tyre", "rear door", "left door"]
    >>> labels = ["bike>bell", "bike>bell", "bike>tyre", "bike>tyre", "car>door", "car>door"]
    >>> model = LexClassifier(sep=">", random_state=0).fit(texts, labels)
    >>> model.predict(["a new door", "tyres"]).tolist()
    ['car>door', 'bike>tyre']
    """

    _features: FeatureEncoder
    _network: Network
    _calibration: Calibration
    _majority: int  # The commonest training leaf.
    _notes: dict[str, Any]  # What the commands keep in the model file, with `_arrays`.
    _arrays: dict[str, NDArray[Any]]
    held_out_: dict[str, Any] | None

    def __init__(
        self,
        *,
        taxonomy: Taxonomy | None = None,
        sep: str | None = None,
        short_labels: ShortLabels = "unknown",
        column_kinds: Mapping[Column, Kind] | None = None,
        encoder: Source | Sequence[Source] | None = None,
        image_size: int | None = None,
        width: int | Literal["auto"] = "auto",
        protect: Protect | Literal["auto"] = "auto",
        epochs: int | Literal["auto"] = "auto",
        validation_fraction: float | Literal["auto"] = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.taxonomy = taxonomy
        self.sep = sep
        self.short_labels = short_labels
        self.column_kinds = column_kinds
        self.encoder = encoder
        self.image_size = image_size
        self.width = width
        self.protect = protect
        self.epochs = epochs
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        validation: tuple[Any, Any] | None = None,
    ) -> Self:
        """Train until held-out rows stop improving, calibrate on them, then train on all rows.

        Args:
            X: The features.
            y: A label per row.
            sample_weight: How much each row counts in training.
            groups: For each row, the item, customer or source that it belongs to. A group is held
                out whole, so that its repeats do not flatter the held-out figures.
            validation: `(X, y)` to use in place of held-out rows. They are never trained on.
        """
        check_settings(self, groups, validation)
        table, labels = labelled_table(X, y, self.sep)
        tax = labels.tree(self.taxonomy, self.short_labels)
        y = labels.encoded(tax, strict=True)
        weights, groups = (
            checked_weights(sample_weight, len(y)),
            holdout.group_codes(groups, len(y)),
        )
        width, protect = recipe.width_and_protect(tax, self.width, self.protect)
        check_options(tax, width, None, protect)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))

        encoder = FeatureEncoder.fit(table, self.column_kinds, self._options, width)
        warn_of_giveaways(table, encoder.kinds, y)
        data, rows = usable_rows(encoder, self._options, table, labels, y, weights)
        if validation is None:
            held = holdout.hold_out(y, rows, self.validation_fraction, groups, seed)
            held_out = data.take(held) if len(held) else None
        else:
            held, held_out = rows[:0], self._validation_rows(validation, encoder, tax)
        training = np.setdiff1d(rows, held)
        if held_out is not None:
            holdout.warn_of_repeats(data.features, training, held_out.features)

        fitter = Fitter(
            data,
            tax,
            recipe.make_recipe(width, protect, encoder, data.features),
            seed,
            self.verbose,
        )
        epochs = self.epochs
        if isinstance(epochs, str):
            epochs = recipe.most_epochs(data.features, may_stop=held_out is not None)
        network, epochs, history = fitter.run(training, epochs, held_out)
        held_p, held_y = np.zeros((0, len(tax.leaves)), np.float32), y[:0]
        if held_out is not None:
            held_p, held_y = network.probabilities(held_out.features), held_out.y
        if len(held) > recipe.NEGLIGIBLE_SHARE * len(rows):
            # The same run on a few more rows is about as sure, so the calibration carries over.
            retrained = fitter.run(rows, epochs)[0]
            network = dataclasses.replace(retrained, temperature=network.temperature)

        # Nothing is set until here, so a failed fit leaves an earlier model as it was.
        source: Any = "held-out" if validation is None else "validation"
        self._calibration = Calibration.fit([(held_p, held_y)], tax, source)
        self._features, self._network = encoder, network.rounded()
        self._held_out_rows, self._held_out_proba = held, held_p
        self._majority = int(np.bincount(y[rows, -1] + 1, minlength=2)[1:].argmax())
        self._notes, self._arrays = {}, {}
        self.history_, self.protect_ = history, protect
        self.held_out_ = evaluate(held_y, guesses(held_p, tax, 0.0), tax) if len(held_y) else None
        return self

    def predict(self, X: Any, *, max_error: float | None = None) -> NDArray[np.object_]:
        """A path per row: `[rows, depth]` with "" where it ends, or with `sep` a string.

        Args:
            X: Rows like those of training. A data frame's columns are matched by name.
            max_error: Stop early where unsure, so that this share of rows is wrong at most, on
                average. That holds for rows like the held-out ones, or those of `calibrate`.
        """
        return as_answers(self._guesses(as_table(X), max_error), self.taxonomy_, self.sep)

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """Probabilities `[rows, leaves]`; NaN in a row whose image cannot be read."""
        table = as_table(X)
        p = np.empty((table.shape[0], len(self.taxonomy_.leaves)), np.float32)
        for place, batch in self._batches(table):
            p[place] = batch
        return p

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The hierarchical F1. A label that the tree lacks is wrong from where it leaves it."""
        table, labels = labelled_table(X, y, self.sep)
        y = labels.encoded(self.taxonomy_, strict=False)
        weights = checked_weights(sample_weight, len(y)).astype(float) * labelled_rows(labels, y)
        return weighted_f1(y, self._guesses(table, None), self.taxonomy_, weights)

    def calibrate(self, X: Any, y: Any) -> Self:
        """Base `max_error` on these rows, which are like those to come and were not trained on.

        The probabilities stay as they are, and so do the answers without `max_error`.
        """
        table, labels = labelled_table(X, y, self.sep)
        y = labels.encoded(self.taxonomy_, strict=False)
        partial = (y == UNKNOWN).any(axis=1) & labelled_rows(labels, y)
        batches = ((p, y[place]) for place, p in self._batches(table))
        calibration = Calibration.fit(batches, self.taxonomy_, "calibrate")
        if not calibration.rows:
            raise ValueError("No row has a complete label. Calibrate on rows labelled to a leaf.")
        if partial.any():
            warn(
                f"{partial.sum():,} of {len(y):,} labels stop before a leaf, first in row "
                f"{labels.numbers[np.argmax(partial)]}. They would hide errors, and are left out."
            )
        self._calibration = calibration
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one safetensors file. A failure leaves an existing file as it was."""
        self._check_fitted()
        model_file.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> LexClassifier:
        """Read a model that `save` or `lexjax fit` wrote. Nothing in the file is run."""
        return model_file.load(cls, path)

    @property
    def taxonomy_(self) -> Taxonomy:
        self._check_fitted()
        return self._network.tax

    @property
    def classes_(self) -> NDArray[np.object_]:
        return as_classes(self.taxonomy_.leaves, self.sep)

    @property
    def width_(self) -> int:
        self._check_fitted()
        return len(self._network.params["shared"]["bias"])

    @property
    def column_kinds_(self) -> dict[Column, Kind]:
        self._check_fitted()
        return dict(self._features.kinds)

    @property
    def n_features_in_(self) -> int:
        self._check_fitted()
        return self._features.columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not is_named(self.column_kinds_):
            raise AttributeError("The model was fitted on columns with no names.")
        return np.array(list(self.column_kinds_), object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_network")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = inputs.string = inputs.categorical = inputs.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    @property
    def _options(self) -> EncoderOptions:
        return EncoderOptions(self.encoder, self.image_size, self.verbose)

    def _threshold(self, max_error: float | None) -> float:
        self._check_fitted()
        return 0.0 if max_error is None else self._calibration.threshold(max_error)

    def _matrix(self, X: Any) -> Any:
        """The features as one matrix, for other models to be compared on."""
        dense, entries = self._features(as_table(X), self._options)[0]
        return sparse.hstack([dense, entries], "csr", np.float32) if entries.shape[1] else dense

    def _batches(self, table: Table) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Some rows' places and probabilities at a time, so that memory stays bounded."""
        start, problems = 0, dict[int, str]()
        for features, unreadable in self._features.chunks(
            table, self._options, self._network.chunk_size
        ):
            p = self._network.probabilities(features)
            p[[row - start for row in unreadable]] = np.nan
            problems |= unreadable
            yield slice(start, start + len(p)), p
            start += len(p)
        warn_of_unreadable(problems, start, "get no answer")

    def _guesses(self, table: Table, max_error: float | None) -> NDArray[np.int32]:
        threshold, tax = self._threshold(max_error), self.taxonomy_
        guess = np.empty((table.shape[0], tax.depth), np.int32)
        for place, p in self._batches(table):
            guess[place] = guesses(p, tax, threshold)
        return guess

    def _validation_rows(self, pair: Sequence[Any], encoder: FeatureEncoder, tax: Taxonomy) -> Rows:
        try:
            table, labels = labelled_table(pair[0], pair[1], self.sep)
            y = labels.encoded(tax, strict=False)
            weights = checked_weights(None, len(y))
            data, rows = usable_rows(encoder, self._options, table, labels, y, weights)
        except ValueError as error:
            raise ValueError(f"In the validation rows: {error}") from None
        return data.take(rows)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This LexClassifier is not fitted yet. Call `fit`, or `load` one.")
