"""`MultiLabelClassifier`, and the record that fitting leaves."""

from lexjax.multilabel._estimator.choice import Choice
from lexjax.multilabel._estimator.classifier import MultiLabelClassifier
from lexjax.multilabel._estimator.fitted import Fitted, Origin
from lexjax.multilabel._estimator.fitting import labelled_data
