"""What learns several labels a row from features. Unlike models, so that their mean is better."""

from lexjax.multilabel._models.interface import Member, Rows, Task
from lexjax.multilabel._models.mixture import Mixture
