"""A pickle holds the model file's content, and so names no class that might move.

Those of lexjax 0.1.0 held its private objects. They open as plain records, from which the same
content is put together.
"""

import sys
import types
from typing import Any

from lexjax._base import MODEL_FILE, named_arrays
from lexjax._estimator.model_file import fields_of, restored, stored

_NEW_SETTINGS = {"baseline": False, "flat_labels": False} | dict.fromkeys(
    ["class_weight", "image_root", "time_limit"]
)

# The old modules of this package, the class in each, and what the model file calls it.
_OLD_NAMES = {
    "calibration": ("Calibration", None),
    "categories": ("Categories", "categories"),
    "embeddings": ("Embeddings", "embeddings"),
    "features": ("FeatureEncoder", None),
    "matrices": ("SparseColumns", "sparse"),
    "network": ("Network", None),
    "ngrams": ("Ngrams", "ngrams"),
    "numeric": ("Numbers", "numbers"),
}
for _module, (_name, _type) in _OLD_NAMES.items():
    _old = sys.modules[f"{__package__}.{_module}"] = types.ModuleType(f"{__package__}.{_module}")
    setattr(_old, _name, type(_name, (), {"type": _type}))


def packed(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes, with its fitted record in the stored format."""
    if "_fitted" not in state:
        return state
    return state | {"_fitted": (MODEL_FILE.version, *stored(state["_fitted"]))}


def unpacked(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes that `packed` was given, or that an estimator of 0.1.0 would have today."""
    state = _NEW_SETTINGS | (_migrated(dict(state)) if "_network" in state else state)
    if "_fitted" not in state:
        return state
    version, description, arrays = state["_fitted"]
    if version > MODEL_FILE.version:
        raise ValueError("This LexClassifier was pickled by a newer lexjax. Upgrade lexjax.")
    return state | {"_fitted": restored(description, arrays)}


def _migrated(state: dict[str, Any]) -> dict[str, Any]:
    encoder, network = state.pop("_features"), state.pop("_network")
    arrays = {f"extra/{name}": array for name, array in state.pop("_arrays").items()}
    arrays |= named_arrays(network.params, "network/")

    description = {
        "taxonomy": network.tax.to_json(),
        "kinds": encoder.kinds,
        "columns": encoder.columns,
        "features": [
            {"type": part.type, **fields_of(part, f"features/{place}/", arrays)}
            for place, part in enumerate(encoder.parts)
        ],
        "calibration": fields_of(state.pop("_calibration"), "calibration/", arrays),
        "temperature": network.temperature,
        **{name: state.pop(f"_{name}") for name in ("majority", "notes")},
        **{name: state.pop(f"{name}_") for name in ("protect", "history", "held_out")},
    }
    kept = {name: value for name, value in state.items() if not name.startswith("_held_out")}
    return kept | {
        "baseline": "baseline" in description["notes"],
        "_fitted": (1, description, arrays),
    }
