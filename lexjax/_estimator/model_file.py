"""A fitted `LexClassifier` as a description and arrays. Any change needs a new format version."""

from __future__ import annotations

import dataclasses
import numbers
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import lexjax
from lexjax._base import MODEL_FILE, Arrays, File
from lexjax._estimator.calibration import Calibration
from lexjax._estimator.categories import Categories
from lexjax._estimator.embeddings import Embeddings
from lexjax._estimator.features import FeatureEncoder
from lexjax._estimator.matrices import SparseColumns
from lexjax._estimator.network import Network
from lexjax._estimator.ngrams import Ngrams
from lexjax._estimator.numeric import Numbers
from lexjax._taxonomy import Taxonomy

if TYPE_CHECKING:
    from lexjax._estimator.classifier import LexClassifier

_PARTS = {
    "numbers": Numbers,
    "categories": Categories,
    "ngrams": Ngrams,
    "sparse": SparseColumns,
    "embeddings": Embeddings,
}
_PART_NAMES = {kind: name for name, kind in _PARTS.items()}


def save(model: LexClassifier, path: File) -> None:
    """Write everything that prediction and the commands need."""
    arrays = {f"extra/{name}": array for name, array in model._arrays.items()}
    encoder, network = model._features, model._network
    params = {**network.params, "table": network.params["table"].astype(np.float16)}
    arrays |= {_name(place): array for place, array in jax.tree.leaves_with_path(params)}
    description = {
        "lexjax": lexjax.__version__,
        "settings": _settings(model),
        "taxonomy": network.tax.to_json(),
        "kinds": list(encoder.kinds.items()),
        "columns": encoder.columns,
        "features": [
            {"type": _PART_NAMES[type(part)], **_fields(part, f"features/{place}/", arrays)}
            for place, part in enumerate(encoder.parts)
        ],
        "temperature": network.temperature,
        "calibration": _fields(model._calibration, "calibration/", arrays),
        "protect": model.protect_,
        "majority": model._majority,
        "history": model.history_,
        "held_out": model.held_out_,
        "notes": model._notes,
    }
    MODEL_FILE.write(path, description, arrays)


def load(cls: type[LexClassifier], path: File) -> LexClassifier:
    """The model that `save` wrote."""
    description, arrays = MODEL_FILE.read(path)
    tax, settings = Taxonomy.from_json(description["taxonomy"]), description["settings"]
    settings["taxonomy"] = tax if settings["taxonomy"] else None
    settings["column_kinds"] = settings["column_kinds"] and dict(settings["column_kinds"])
    model = cls(**settings)

    parts = [
        _PARTS[fields.pop("type")](**fields, **_under(f"features/{place}/", arrays))
        for place, fields in enumerate(description["features"])
    ]
    params = {
        "table": arrays["network/table"].astype(np.float32),
        "hidden": _under("network/hidden/", arrays),
        "shared": _under("network/shared/", arrays),
        "heads": [_under(f"network/heads/{level}/", arrays) for level in range(tax.depth)],
    }
    model._features = FeatureEncoder(dict(description["kinds"]), description["columns"], parts)
    model._network = Network(params, tax, description["temperature"])
    model._calibration = Calibration(**description["calibration"], **_under("calibration/", arrays))
    model._majority, model._notes = description["majority"], description["notes"]
    model._arrays = _under("extra/", arrays)
    model.history_, model.held_out_ = description["history"], description["held_out"]
    model.protect_ = description["protect"]
    return model


def _settings(model: LexClassifier) -> dict[str, Any]:
    settings = {name: _plain(value) for name, value in model.get_params(deep=False).items()}
    # These names are absolute, where the user's may depend on the working folder.
    names = {
        part.kind: part.identity["name"]
        for part in model._features.parts
        if isinstance(part, Embeddings)
    }
    encoders = list(names.values()) if model.encoder is not None else []
    seed, kinds = settings["random_state"], model.column_kinds
    return settings | {
        "taxonomy": model.taxonomy is not None,
        "column_kinds": kinds and [(_plain(name), kind) for name, kind in kinds.items()],
        "encoder": encoders[0] if len(encoders) == 1 else encoders or None,
        "random_state": seed if isinstance(seed, numbers.Integral) else None,
        "verbose": False,
    }


def _fields(record: Any, prefix: str, arrays: Arrays) -> dict[str, Any]:
    """A dataclass's fields, but for its arrays, which go to `arrays`."""
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    for name in [name for name, value in fields.items() if isinstance(value, np.ndarray)]:
        arrays[prefix + name] = fields.pop(name)
    return {name: _plain(value) for name, value in fields.items()}


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _name(place: tuple[Any, ...]) -> str:
    return "network/" + jax.tree_util.keystr(place, simple=True, separator="/")


def _under(prefix: str, arrays: Arrays) -> dict[str, Any]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
