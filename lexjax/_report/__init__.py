"""A model's scores, as a table of text or as one HTML page that has no script and loads nothing."""

from lexjax._report.page import write_report, write_set_report
from lexjax._report.scores import Scores
from lexjax._report.set_scores import SetScores
