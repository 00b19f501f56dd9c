"""`LexClassifier`, the record that fitting leaves, and the model file."""

from lexjax._estimator.answers import Answers
from lexjax._estimator.classifier import LexClassifier, note_origin, record_of
from lexjax._estimator.fitted import Fitted, Origin
from lexjax._estimator.labels import Labels
