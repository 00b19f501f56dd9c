"""Priority for Optax: among losses that conflict, and over what a model has already learnt."""

from lexjax.optim._eta import AdaptiveEta, EtaState, adaptive_eta
from lexjax.optim._protect import protect, protect_from

__all__ = ["adaptive_eta", "protect", "protect_from"]
