from .page import write_report as write_report
from .page import write_set_report as write_set_report
from .reasons import reasons_of as reasons_of
from .scores import Scores as Scores
from .set_scores import SetScores as SetScores
