"""The kinds of model, by their names in the model file."""

from lexjax._models.interface import Model
from lexjax._models.linear import Linear
from lexjax._models.network import Network

MODELS: dict[str, type[Model]] = {"network": Network, "baseline": Linear}
