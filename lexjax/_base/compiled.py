"""Compiled programs kept on disk, so that a command's second run starts sooner."""

import contextlib
import os
from pathlib import Path

from lexjax._base.files import cache_home

_MIN_COMPILE_SECONDS = 0.1  # JAX's own 1 s would leave out most programs of a small model.


def enable_compilation_cache() -> None:
    """Turn on JAX's persistent cache, unless the user has set it up or turned it off.

    This changes JAX's global configuration, so it is for commands and not for the library. Where
    the folder cannot be written, programs are compiled as usual.
    """
    import jax  # Commands that never compile do without it.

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
    with contextlib.suppress(OSError):  # The disk may still be full.
        _drop_broken_entries(folder)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _MIN_COMPILE_SECONDS)


def _drop_broken_entries(folder: Path) -> None:
    """JAX never replaces an entry that a full disk or a kill cut short, but warns of it for ever.

    Only those that have changed since the last check are read.
    """
    from jax._src.compilation_cache import decompress_executable  # Its codec varies by install.

    mark = folder / "checked"
    since = mark.stat().st_mtime_ns if mark.exists() else 0
    for entry in folder.glob("*-cache"):
        if entry.stat().st_mtime_ns >= since:
            try:
                is_whole = bool(decompress_executable(entry.read_bytes()))
            except Exception:
                is_whole = False
            if not is_whole:
                entry.unlink()
    mark.touch()
