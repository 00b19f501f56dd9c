"""What the estimators share: a fitted record with a feature encoder, and what follows from it."""

import dataclasses
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from lexjax._features import Column, EncoderOptions, Kind, is_named

Record = TypeVar("Record", bound=Any)


class Estimator(ClassifierMixin, BaseEstimator, Generic[Record]):
    """Its record is a dataclass with an `encoder` and the held-out `figures`."""

    _fitted: Record

    @property
    def held_out_(self) -> dict[str, Any] | None:
        return record_of(self).figures

    @property
    def column_kinds_(self) -> dict[Column, Kind]:
        return dict(record_of(self).encoder.kinds)

    @property
    def n_features_in_(self) -> int:
        return record_of(self).encoder.columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not is_named(self.column_kinds_):
            raise AttributeError("The model was fitted on columns with no names.")
        return np.array(list(self.column_kinds_), object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = inputs.string = inputs.categorical = inputs.allow_nan = True
        return tags


def record_of(model: Estimator[Record]) -> Record:
    """What `fit` left, with the pretrained encoders where the model's settings now put them."""
    if not model.__sklearn_is_fitted__():
        name = type(model).__name__
        raise NotFittedError(f"This {name} is not fitted yet. Call `fit`, or `load` one.")
    if model.encoder is None and not model._fitted.encoder.pretrained:
        return model._fitted
    asked = model.encoder, model.image_size, model.verbose, model.image_root
    options = EncoderOptions(*asked, model._fitted.encoder.options.training_folder)
    encoder = dataclasses.replace(model._fitted.encoder, options=options)
    return dataclasses.replace(model._fitted, encoder=encoder)


def note_origin(model: Estimator[Any], origin: Any) -> None:
    """Have a fitted model remember how its training file was laid out."""
    model._fitted = dataclasses.replace(model._fitted, origin=origin)
