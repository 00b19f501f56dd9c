"""The commands for a model of several labels a row."""

from lexjax._cli.multilabel.commands import calibrate, evaluate, fit, predict
