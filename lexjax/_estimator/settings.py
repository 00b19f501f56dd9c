"""Checks of the estimator's settings, which scikit-learn wants in `fit` and not before."""

import numbers
from typing import Any

from lexjax._base import check_count
from lexjax._taxonomy import Taxonomy, check_sep


def check_settings(model: Any, groups: Any, validation: Any) -> None:
    """Refuse the estimator's settings, and these arguments of `fit`, if they make no sense."""
    check_sep(model.sep)
    if not isinstance(model.taxonomy, Taxonomy | None):
        raise TypeError(
            f"`taxonomy` must be a lexjax.Taxonomy, but is {model.taxonomy!r:.60}. Make one "
            "with Taxonomy.read or Taxonomy.from_paths."
        )
    for name in ("width", "epochs"):
        if getattr(model, name) != "auto":
            check_count(name, getattr(model, name), meaning='"auto" or a whole number')
    share = model.validation_fraction
    if share != "auto" and not (isinstance(share, numbers.Real) and 0 <= float(share) < 1):
        raise ValueError(
            f'`validation_fraction` must be "auto" or a share from 0 to below 1; got {share!r}.'
        )
    if validation is not None and not (
        isinstance(validation, tuple | list) and len(validation) == 2
    ):
        raise TypeError("`validation` must be a pair: validation=(X, y).")
    if validation is not None and groups is not None:
        raise ValueError("With `validation` no rows are held out, so leave `groups` out.")
