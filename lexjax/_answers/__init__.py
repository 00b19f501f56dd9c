"""From logits to probabilities, answers and metrics."""

from lexjax._answers.calibration import calibrate, conformal_threshold
from lexjax._answers.coverage import coverage_curve
from lexjax._answers.metrics import contradictions, evaluate, evaluate_top_paths, weighted_f1
from lexjax._answers.predict import Rule, chosen_paths, predict, top_paths
from lexjax._answers.probabilities import (
    checked_probabilities,
    level_probabilities,
    probabilities,
    sum_upward,
)
from lexjax._answers.temperature import apply_temperature, fit_temperature
