"""The model that gives the estimator's answers: a small network under lex heads."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lexjax._base import Arrays
from lexjax._core import Protect
from lexjax._features import FeatureEncoder, Features
from lexjax._models import recipe
from lexjax._models.interface import Task
from lexjax._models.layers import Params, leaf_logits, restored_params, stored_params
from lexjax._taxonomy import Taxonomy


@dataclasses.dataclass(frozen=True)
class Network:
    """Trained weights, the temperature that calibrates them, and how they came about."""

    params: Params
    tax: Taxonomy
    temperature: float
    protect: Protect
    history: list[dict[str, Any]]
    best_epoch: int = 0  # For the second run alone, so it is not stored.

    @classmethod
    def fit(cls, task: Task, after: Self | None = None) -> Self:
        """Train until the held-out rows stop improving, or for as long as `after` did."""
        from lexjax._models.epochs import train  # Prediction should not wait for JAX.

        if after is not None:
            # The same run on a few more rows is about as sure, so the temperature carries over.
            return dataclasses.replace(after, params=train(task, after.best_epoch)[0].params)
        best, history = train(task, task.settings.epochs or recipe.most_epochs(task))
        protect = task.settings.protect
        return cls(best.params, task.tax, best.temperature, protect, history, best.epoch)

    @property
    def width(self) -> int:
        """Of the last shared layer."""
        return self.params["table"].shape[1]

    def logits(self, features: Features) -> NDArray[np.float32]:
        """The leaves' calibrated logits."""
        return leaf_logits(self.params, features, self.tax) / np.float32(self.temperature)

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        """The weights, and how they came about."""
        fields = {"temperature": self.temperature, "protect": self.protect, "history": self.history}
        return fields, stored_params(self.params)

    @classmethod
    def restored(
        cls, fields: dict[str, Any], arrays: Arrays, encoder: FeatureEncoder, tax: Taxonomy
    ) -> Self:
        """The network that `stored` described."""
        if not 0 < fields["temperature"] < np.inf:
            raise ValueError(f"its temperature is {fields['temperature']}")
        params = restored_params(arrays, encoder, tax)
        return cls(params, tax, fields["temperature"], fields["protect"], fields["history"])
