"""The projection, heads, losses and Alpha numbers. Pure JAX."""
