"""From the estimator's settings and labelled rows to the fitted record."""

from __future__ import annotations

import math
import numbers
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from lexjax._answers import evaluate
from lexjax._base import Option, OptionError, check_count, check_number, count, say
from lexjax._core import check_options
from lexjax._estimator import holdout
from lexjax._estimator.answers import Answers
from lexjax._estimator.familiarity import Familiar
from lexjax._estimator.fitted import ANSWERING, Fitted, HeldOut, answers_of
from lexjax._estimator.giveaways import warn_of_giveaways
from lexjax._estimator.labels import Labels, labelled_data, warn_of_short_labels
from lexjax._estimator.promises import Calibration
from lexjax._estimator.repeats import Seen, fingerprints, warn_of_repeats
from lexjax._estimator.room import check_room
from lexjax._estimator.titles import titles_of
from lexjax._estimator.weights import class_weighted, row_weights
from lexjax._features import Data, EncoderOptions, FeatureEncoder, as_strangers
from lexjax._models import MODELS, Model, Rows, Settings, Task, rows_at_once, settled
from lexjax._taxonomy import Taxonomy, check_sep

if TYPE_CHECKING:
    from lexjax._estimator.classifier import LexClassifier

_NEGLIGIBLE_SHARE = 0.05  # Fewer held-out rows than this are not worth a second run.
_SAMPLED_ROWS = 20_000


def fit(asked: LexClassifier, x: Any, y: Any, weights: Any, groups: Any, validation: Any) -> Fitted:
    """`LexClassifier.fit`, with the settings that were `asked` for."""
    _check_settings(asked, groups, validation)
    deadline = time.monotonic() + (asked.time_limit or math.inf)
    x, labels = labelled_data(x, y, asked.sep)
    tax = labels.tree(asked.taxonomy, asked.short_labels)
    y = labels.encoded(tax, strict=True)
    spelling = labels.spelling(y, tax, flat=asked.flat_labels)
    warn_of_short_labels(y, tax)
    weights = class_weighted(row_weights(weights, len(y)), asked.class_weight, y, tax, asked.sep)
    groups, titles = holdout.group_codes(groups, len(y)), titles_of(tax)

    if asked.verbose:
        say(f"Encoding {count(len(y), 'row')}.")
    options = EncoderOptions(asked.encoder, asked.image_size, asked.verbose)
    encoder = FeatureEncoder.fit(x, asked.column_kinds, options, titles.texts)
    settings = _settings(asked, tax, encoder, deadline)
    check_room(encoder, x, tax, settings.width)
    warn_of_giveaways(x, encoder.kinds, y)
    data, rows = usable_rows(encoder, x, labels, y, weights)
    if validation is None:
        held = holdout.hold_out(y, rows, asked.validation_fraction, groups, settings.seed)
        training, held_out = np.setdiff1d(rows, held), data.take(held)
    else:
        training, (held_out, held) = rows, _validation_rows(validation, asked.sep, encoder, tax)
    seen = fingerprints(data.features)
    warn_of_repeats(seen[training], fingerprints(held_out.features))

    data = titles.appended(data, encoder)
    named = np.arange(len(y), len(data.y))
    if validation is None and len(held):
        known = np.zeros(data.features.sparse.shape[1], bool)
        known[data.features.sparse[np.concatenate([training, named])].indices] = True
        held_out = held_out._replace(features=as_strangers(held_out.features, known, encoder))
    task = Task(data, training, held_out if len(held) else None, encoder, tax, settings, named)
    models = _fitted_models(task, baseline=asked.baseline)
    # These statistics never learn the held-out rows, which must stay as strange as new ones.
    familiar = Familiar.fit(data.take(sampled(training)), models[ANSWERING], encoder, tax)
    pieces = held_out.features.pieces(rows_at_once(tax))
    answers = Answers.joined(answers_of(models, piece, tax, 1, familiar) for _, piece in pieces)
    if len(rows) - len(training) > _NEGLIGIBLE_SHARE * len(rows) and time.monotonic() < deadline:
        first, whole = models[ANSWERING], task._replace(rows=rows, held_out=None)
        models[ANSWERING] = first.fit(whole, after=first) or first
        training = rows

    return Fitted(
        tax,
        encoder,
        {name: as_stored(model, encoder, tax) for name, model in models.items()},
        Calibration.fit(answers, held_out.y, "held-out" if validation is None else "validation"),
        spelling,
        majority=[int(np.bincount(level + 1, minlength=2)[1:].argmax()) for level in y[rows].T],
        seen=Seen.of(seen[training]),
        figures=evaluate(held_out.y, answers.guess(), tax) if len(held) else None,
        held_out=HeldOut(held, answers) if len(held) else None,
        familiar=familiar,
    )


def sampled(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Enough for statistics, and few enough to copy."""
    return np.random.default_rng(0).permutation(rows)[:_SAMPLED_ROWS]


def _fitted_models(task: Task, *, baseline: bool) -> dict[str, Model]:
    """The baseline runs in a thread, on the core that is idle while JAX loads and compiles."""
    # Its solver is stopped early on purpose. Filters are global, so a thread cannot have its own.
    with warnings.catch_warnings(), ThreadPoolExecutor(1) as pool:
        warnings.filterwarnings("ignore", module="sklearn")
        flat = pool.submit(MODELS["baseline"].fit, task) if baseline else None
        models = {ANSWERING: MODELS[ANSWERING].fit(task), "baseline": flat and flat.result()}
    return {name: model for name, model in models.items() if model}


def seed_of(random_state: Any) -> int:
    """One number from scikit-learn's `random_state`."""
    return int(check_random_state(random_state).randint(2**31 - 1))


def as_stored(model: Model, encoder: FeatureEncoder, tax: Taxonomy) -> Model:
    """At the precision of the model file, so that saving changes no answer."""
    return model.restored(*model.stored(), encoder, tax)


def _settings(
    asked: LexClassifier, tax: Taxonomy, encoder: FeatureEncoder, deadline: float
) -> Settings:
    dense = encoder.size(is_sparse=False) > 0
    width, protect = settled(tax, asked.width, asked.protect, dense=dense)
    check_options(tax, width, None, protect)
    epochs = None if isinstance(asked.epochs, str) else asked.epochs
    return Settings(width, protect, epochs, seed_of(asked.random_state), asked.verbose, deadline)


def usable_rows(
    encoder: FeatureEncoder, x: Data, labels: Labels, y: NDArray[np.int32], weights: NDArray[Any]
) -> tuple[Rows, NDArray[np.intp]]:
    """All rows, and the positions of those that have a label, a weight and readable images."""
    features = encoder(x, "are left out")
    usable = labels.given() & (weights > 0) & ~features.unreadable
    if not usable.any():
        raise ValueError("No row has both a label and usable features. Pass some that do.")
    return Rows(features, y, weights), np.flatnonzero(usable)


def _validation_rows(
    pair: Any, sep: str | None, encoder: FeatureEncoder, tax: Taxonomy
) -> tuple[Rows, NDArray[np.intp]]:
    try:
        x, labels = labelled_data(pair[0], pair[1], sep)
        y = labels.encoded(tax, strict=False)
        data, rows = usable_rows(encoder, x, labels, y, row_weights(None, len(y)))
    except ValueError as error:
        raise OptionError("In the validation rows: ", error) from None
    return data.take(rows), rows


def _check_settings(asked: LexClassifier, groups: Any, validation: Any) -> None:
    """scikit-learn wants the settings checked in `fit`, and not before."""
    if not isinstance(asked.taxonomy, Taxonomy | None):
        raise TypeError(
            f"`taxonomy` must be a lexjax.Taxonomy, but is {asked.taxonomy!r:.60}. Make one "
            "with Taxonomy.read or Taxonomy.from_paths."
        )
    if asked.time_limit is not None:
        check_number("time_limit", asked.time_limit, lambda seconds: seconds > 0, "seconds above 0")
    check_training(asked, groups, validation)


def check_training(asked: Any, groups: Any, validation: Any) -> None:
    """Check the settings and the arguments of `fit` that every estimator has."""
    check_sep(asked.sep)
    for name in ("width", "epochs"):
        if getattr(asked, name, "auto") != "auto":
            check_count(name, getattr(asked, name), meaning='"auto" or a whole number')
    share = asked.validation_fraction
    if share != "auto" and not (isinstance(share, numbers.Real) and 0 <= float(share) < 1):
        raise ValueError(
            f'`validation_fraction` must be "auto" or a share from 0 to below 1; got {share!r}.'
        )
    if validation is None:
        return
    if not (isinstance(validation, tuple | list) and len(validation) == 2):
        raise TypeError("`validation` must be a pair: validation=(X, y).")
    if groups is not None:
        raise OptionError(
            "With ",
            Option("validation"),
            " no rows are held out, so leave ",
            Option("groups"),
            " out.",
        )
