"""A check that an array will fit, made before it is allocated."""

from pathlib import Path

import psutil

# A container's limit, under cgroups 2 and 1. psutil reports the whole host.
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    """The memory that this process can still take."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    for file in map(Path, _LIMIT_FILES):
        if file.is_file() and (limit := file.read_text().strip()).isdecimal():
            room.append(int(limit) - used.rss)
    if hasattr(process, "rlimit") and (ulimit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(ulimit - used.vms)
    return max(min(room), 0)


def check_fits(floats: int, what: str, fix: str) -> None:
    """Raise a MemoryError unless there is room for that many float64 numbers."""
    needed, available = 8 * floats, available_bytes()
    if needed > available:
        raise MemoryError(
            f"{what} needs {needed / 2**30:,.1f} GiB, but {available / 2**30:,.1f} GiB of memory "
            f"is free. {fix}"
        )
