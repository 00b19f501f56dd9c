"""A fitted estimator as a description and arrays. Any change needs a new format version."""

import numbers
from typing import Any

import numpy as np

import lexjax
from lexjax._base import MODEL_FILE, Arrays, File
from lexjax._estimator.answers import Calibration
from lexjax._estimator.fitted import ANSWERING, Fitted, Origin
from lexjax._estimator.format_1 import upgraded
from lexjax._estimator.repeats import Seen
from lexjax._estimator.spelling import Spelling
from lexjax._features import ENCODERS, FeatureEncoder
from lexjax._models import MODELS
from lexjax._taxonomy import Taxonomy

Description = dict[str, Any]

_ENCODER_NAMES = {kind: name for name, kind in ENCODERS.items()}


def stored(fitted: Fitted) -> tuple[Description, Arrays]:
    """Everything that prediction and the commands need."""
    encoder, arrays = fitted.encoder, Arrays()
    description: Description = {
        "lexjax": lexjax.__version__,
        "taxonomy": fitted.tax.to_json(),
        "kinds": list(encoder.kinds.items()),
        "columns": encoder.columns,
        "features": [
            {"type": _ENCODER_NAMES[type(part)], **fields_of(part, f"features/{place}/", arrays)}
            for place, part in enumerate(encoder.parts)
        ],
        "calibration": fields_of(fitted.calibration, "calibration/", arrays),
        "spelling": fields_of(fitted.spelling, "spelling/", arrays),
        "majority": fitted.majority,
        "seen": fields_of(fitted.seen, "seen/", arrays),
        "held_out": fitted.figures,
        "notes": fitted.origin._asdict() if fitted.origin else {},
    }
    for name, model in fitted.models.items():
        fields, own = model.stored()
        place = description if name == ANSWERING else description["notes"].setdefault(name, {})
        place.update(fields)
        arrays |= {_prefix(name) + key: array for key, array in own.items()}
    return description, arrays


def restored(description: Description, arrays: Arrays) -> Fitted:
    """The record that `stored` described. Each of its parts refuses arrays that make no sense."""
    tax, notes = Taxonomy.from_json(description["taxonomy"]), description["notes"]
    if "seen" not in description:
        description, arrays = upgraded(description, arrays, tax)
    parts = [
        ENCODERS[fields.pop("type")](**fields, **_under(f"features/{place}/", arrays))
        for place, fields in enumerate(map(dict, description["features"]))
    ]
    encoder = FeatureEncoder(dict(description["kinds"]), description["columns"], parts)
    models = {
        name: MODELS[name].restored(fields, _under(_prefix(name), arrays), encoder, tax)
        for name, fields in (notes | {ANSWERING: description}).items()
        if name in MODELS
    }
    calibration = Calibration(**description["calibration"], **_under("calibration/", arrays))
    majority = description["majority"]
    if not all(column in range(size) for column, size in zip(majority, tax.sizes, strict=True)):
        raise ValueError("its majority class is not in its tree")
    spelling = Spelling(**description["spelling"])
    seen = Seen(**description["seen"], **_under("seen/", arrays))
    layout = {name: notes[name] for name in Origin._fields if name in notes}
    origin = Origin(**layout) if layout else None
    figures = description["held_out"]
    return Fitted(tax, encoder, models, calibration, spelling, majority, seen, figures, origin)


def save(path: File, settings: dict[str, Any], fitted: Fitted) -> None:
    """Write the record, and the estimator's settings as far as they mean anything elsewhere."""
    settings = {name: _plain(value) for name, value in settings.items() if name != "baseline"}
    seed, kinds = settings["random_state"], settings["column_kinds"]
    # These names are absolute, where the user's may depend on the working folder.
    encoders = list(fitted.encoder.pretrained.values()) if settings["encoder"] is not None else []
    settings |= {
        "taxonomy": settings["taxonomy"] is not None,
        "column_kinds": kinds and [(_plain(name), kind) for name, kind in kinds.items()],
        "encoder": encoders[0] if len(encoders) == 1 else encoders or None,
        "random_state": seed if isinstance(seed, numbers.Integral) else None,
        "verbose": False,
    }
    description, arrays = stored(fitted)
    MODEL_FILE.write(path, description | {"settings": settings}, arrays)


def load(path: File) -> tuple[dict[str, Any], Fitted]:
    """The settings and the record that `save` wrote."""
    description, arrays = MODEL_FILE.read(path)
    try:
        fitted, settings = restored(description, arrays), description["settings"]
        return settings | {
            "taxonomy": fitted.tax if settings["taxonomy"] else None,
            "column_kinds": settings["column_kinds"] and dict(settings["column_kinds"]),
        }, fitted
    except (LookupError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} is damaged: {reason}. Fit the model again.") from None


def fields_of(record: Any, prefix: str, arrays: Arrays) -> dict[str, Any]:
    """A record's public attributes, but for its arrays, which go to `arrays`."""
    fields = {name: value for name, value in vars(record).items() if not name.startswith("_")}
    for name in [name for name, value in fields.items() if isinstance(value, np.ndarray)]:
        arrays[prefix + name] = fields.pop(name)
    return {name: _plain(value) for name, value in fields.items()}


def _prefix(model: str) -> str:
    return f"{model}/" if model == ANSWERING else f"extra/{model}."


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _under(prefix: str, arrays: Arrays) -> dict[str, Any]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
