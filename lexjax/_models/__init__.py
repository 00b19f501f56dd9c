"""What learns from features. Every kind of model has the interface of `Model`."""

from lexjax._models.interface import Model, Rows, Settings, Task
from lexjax._models.layers import (
    Params,
    init_params,
    padded,
    restored_params,
    rows_at_once,
    shared_features,
    stored_params,
)
from lexjax._models.linear import Linear
from lexjax._models.network import Network
from lexjax._models.recipe import StepSettings, make_recipe, settled
from lexjax._models.step import Batches, Inputs, Trainer, drop, jittered, narrowed

# By their names in the model file.
MODELS: dict[str, type[Model]] = {"network": Network, "baseline": Linear}
