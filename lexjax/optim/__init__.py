"""Priority for Optax: among losses that conflict, and over what a model has already learnt."""

from lexjax.optim._eta import AdaptiveEta, EtaState, adaptive_eta

__all__ = ["adaptive_eta"]
