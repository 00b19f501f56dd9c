"""The projection, heads, losses and Alpha numbers. Pure JAX."""

import jax

from lexjax._taxonomy.tree import Taxonomy

jax.tree_util.register_static(Taxonomy)
