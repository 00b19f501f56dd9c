"""`LexClassifier`, the record that fitting leaves, and the model file."""

from lexjax._estimator import holdout, model_file
from lexjax._estimator.answers import Answers
from lexjax._estimator.base import Estimator, note_origin, record_of
from lexjax._estimator.classifier import LexClassifier
from lexjax._estimator.fitted import Fitted, Origin
from lexjax._estimator.fitting import check_training, row_weights, seed_of
from lexjax._estimator.labels import Labels, checked_data
from lexjax._estimator.repeats import Seen, fingerprints, warn_of_repeats
