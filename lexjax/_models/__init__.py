"""What learns from features. Every kind of model has the interface of `Model`."""

from lexjax._models.interface import Model, Rows, Settings, Task
from lexjax._models.layers import padded, rows_at_once
from lexjax._models.linear import Linear
from lexjax._models.network import Network
from lexjax._models.recipe import settled

# By their names in the model file.
MODELS: dict[str, type[Model]] = {"network": Network, "baseline": Linear}
