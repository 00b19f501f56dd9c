"""A model's scores, as a table of text or as one HTML page that has no script and loads nothing."""

from lexjax._report.page import write_report
from lexjax._report.scores import Scores
