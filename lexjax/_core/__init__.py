"""The projection, heads, losses and Alpha numbers. Pure JAX."""

from lexjax._base import check_count, check_number
from lexjax._core.alpha import Alpha
from lexjax._core.audit import audit
from lexjax._core.baselines import (
    conditional_log_softmax,
    hierarchical_cross_entropy,
    soft_label_loss,
)
from lexjax._core.derivatives import true_gradients
from lexjax._core.distances import heights, tree_distances
from lexjax._core.heads import (
    Heads,
    Levels,
    Logits,
    Protect,
    apply_head,
    as_features,
    cast_floats,
    check_heads,
    check_options,
    default_bias_init,
    default_kernel_init,
    init_heads,
    lex_heads,
)
from lexjax._core.levelwise import plain_logits
from lexjax._core.losses import (
    agreeing_columns,
    agreement_loss,
    checked_logits,
    level_losses,
    smoothed_losses,
    sum_over_rows,
)
from lexjax._core.numerics import is_traced, working_dtype
from lexjax._core.priority import lex_split, lex_value_and_grad
from lexjax._core.projection import project
from lexjax._core.protection import Activation, protect_logits, slopes_at
from lexjax._core.sharding import explicit_mesh, rowwise, spec_of
from lexjax._core.tables import format_table
from lexjax._core.transfer import transfer_heads
from lexjax._core.verify import verify
