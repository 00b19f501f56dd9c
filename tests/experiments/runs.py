"""What every finished run must hold."""

import json

import numpy as np
import pytest


def metrics_in(folder):
    return json.loads((folder / "metrics.json").read_text())


def assert_loads(experiment, folder, dataset):
    """The loaded network has the accuracy that the run recorded."""
    model, tax = experiment.load(str(folder))
    guess = np.stack([level.argmax(axis=1) for level in model(dataset.test.images)], axis=1)
    accuracy = (guess == tax.encode(dataset.paths)[dataset.test.classes]).mean(axis=0)
    assert accuracy.tolist() == pytest.approx(metrics_in(folder)["argmax"]["accuracy"])
