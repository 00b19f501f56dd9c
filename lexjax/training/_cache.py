"""Compiled programs kept on disk, so that a command's second run starts sooner."""

import os

import jax

from lexjax._base import cache_home

_MIN_COMPILE_SECONDS = 0.1  # JAX's own 1 s would leave out most programs of a small model.


def enable_compilation_cache() -> None:
    """Turn on JAX's persistent cache, unless the user has set it up or turned it off.

    This changes JAX's global configuration, so it is for commands and not for the library. Where
    the folder cannot be written, programs are compiled as usual.
    """
    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return
    try:
        folder = cache_home() / "compiled"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # JAX runs what it finds there.
    except (OSError, RuntimeError):  # The latter is for a user with no home folder.
        return
    if not os.access(folder, os.W_OK | os.X_OK):
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _MIN_COMPILE_SECONDS)
