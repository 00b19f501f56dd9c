"""The trained network of a finished run."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from experiments._data.dataset import Dataset
from experiments._networks.recipe import Recipe
from lexjax import Taxonomy
from lexjax.training import Model

METRICS, WEIGHTS = "metrics.json", "weights.safetensors"


def load_run(
    folder: str | os.PathLike[str], blank: Dataset, recipes: Mapping[str, Recipe]
) -> tuple[Model, Taxonomy]:
    """The network and the tree of the run in `folder`, which must be one on data like `blank`."""
    folder, command = Path(folder).expanduser(), f"python -m experiments.{blank.name}"
    if missing := [name for name in (METRICS, WEIGHTS) if not (folder / name).is_file()]:
        raise FileNotFoundError(
            f"{folder} holds no {missing[0]}. Pass the --out folder of a finished `{command}`; "
            "with --resume, that command writes the file from the run's last checkpoint."
        )
    try:
        settings = json.loads((folder / METRICS).read_bytes())["settings"]
        dataset, model = settings["dataset"], settings["model"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{folder / METRICS} is damaged ({error!r:.80}). Repeat the run's `{command}` with "
            "--resume to write it again."
        ) from None
    if dataset != blank.name or model not in recipes:
        raise ValueError(
            f"{folder} holds the model {model!r} for {dataset}, which experiments.{blank.name} "
            f"does not have. Load it with experiments.{dataset}.load, in the version that wrote it."
        )
    heads = {name: settings[name] for name in ("protect", "advantage") if name in settings}
    data, dtype = blank.with_blank_rows(settings["train_size"]), settings.get("dtype", "float32")
    outline = recipes[model].outline(data, dtype=dtype, **heads)
    return Model.from_nnx(outline).load(folder / WEIGHTS), blank.tax
