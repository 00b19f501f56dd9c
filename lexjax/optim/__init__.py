"""Priority for Optax: among losses that conflict, and over what a model has already learnt."""

__all__: list[str] = []
