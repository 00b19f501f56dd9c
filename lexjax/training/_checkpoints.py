"""A run's checkpoints, in Orbax's layout, on a disk or in a bucket.

Each is a folder named after its step. "arrays" holds the leaves of the `TrainState`, keyed by
their paths, and "run" holds JSON with the format version, the settings and the history.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from lexjax._base import Arrays, checksum
from lexjax.training._arrays import named_types
from lexjax.training._step import TrainState
from lexjax.training._stream import Position

FORMAT = "lexjax.checkpoint"
VERSION = 3
_KEPT = 2
_RECORD = "run/metadata"
_BEST = "best."


class Best(NamedTuple):
    """The best epoch so far, and its model's `named_arrays`."""

    epoch: int
    arrays: Arrays


class Progress(NamedTuple):
    """Where a run stands. In a checkpoint, `state` is the `named_arrays` of the `TrainState`."""

    state: Any
    history: list[dict[str, Any]]
    seconds: float  # Spent on the unfinished epoch.
    best: Best | None = None
    position: Position | None = None


class Checkpoints:
    """The checkpoints of the run with these `settings`. Only `save` writes to the folder."""

    def __init__(self, folder: str | os.PathLike[str], settings: dict[str, Any]) -> None:
        self.folder = _as_path(folder)
        self.settings = as_json(settings, "`settings`")

    def latest(self, fresh: TrainState, *, resume: bool) -> Progress | None:
        """The last checkpoint, if there is one. Its arrays must be like those of `fresh`."""
        steps = saved_steps(self.folder)
        if not steps:
            # Fail now, not after an epoch. Only a write shows whether a bucket takes one.
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / ".writable").write_bytes(b"")
            (self.folder / ".writable").unlink()
            return None
        if not resume:
            raise FileExistsError(
                f"{self.folder} already holds checkpoints, up to step {steps[-1]:,}. "
                "Pass resume=True to go on from there, or choose another folder."
            )
        latest = self.folder / str(steps[-1])
        with _on_disk(latest) as folder:
            run = _read_record(folder, latest)
            self._check_same_run(run, named_types(fresh))
            arrays = _read_arrays(folder, run, latest)
        best = {n.removeprefix(_BEST): a for n, a in arrays.items() if n.startswith(_BEST)}
        return Progress(
            {name: array for name, array in arrays.items() if not name.startswith(_BEST)},
            run["history"],
            run["seconds"],
            Best(run["best_epoch"], best) if best else None,
            run.get("stream") and Position(**run["stream"]),
        )

    def save(self, now: Progress) -> None:
        """Add a checkpoint, whole or not at all, and then drop the oldest."""
        if (step := int(now.state["step"])) in saved_steps(self.folder):
            return
        best = {_BEST + name: array for name, array in now.best.arrays.items()} if now.best else {}
        arrays = now.state | best
        run = {
            "format": FORMAT,
            "version": VERSION,
            "settings": self.settings,
            "arrays": named_types(arrays),
            "history": now.history,
            "seconds": now.seconds,
            "best_epoch": now.best and now.best.epoch,
            "stream": now.position and now.position._asdict(),
            "arrays_checksum": checksum(arrays),
        }
        run["checksum"] = _record_checksum(run)
        if isinstance(self.folder, Path):
            return _write(self.folder, step, arrays, run)
        with tempfile.TemporaryDirectory() as local:
            _write(Path(local), step, arrays, run)
            _copy(Path(local), self.folder)
        kept = saved_steps(self.folder)[-_KEPT:]
        for name, folder in _numbered(self.folder).items():
            if name not in kept and (folder / "arrays").exists():  # Old, or cut off by a kill.
                (folder / _RECORD).unlink(missing_ok=True)
                folder.rmtree()

    def _check_same_run(self, run: dict[str, Any], types: dict[str, str]) -> None:
        changes = _differences(run["settings"], self.settings)
        # Lazy readers, and versions before 3, have a digest of only a sample of the inputs.
        if "whole data" not in run["settings"].keys() & self.settings.keys():
            changes.pop("whole data", None)
        # Digests say nothing to a reader, and often differ only because another setting does.
        digests = [name for name in ("whole data", "data", "taxonomy") if changes.pop(name, None)]
        stored = {name: kind for name, kind in run["arrays"].items() if not name.startswith(_BEST)}
        if changes or digests:
            listed = "; ".join(changes.values()) or f"the {digests[-1].split()[-1]} has changed"
            what = f"other settings: {listed}"
        elif changes := _differences(stored, types):
            what = f"another model or optimiser: {next(iter(changes.values()))}"
        else:
            return
        raise ValueError(
            f"The run in {self.folder} had {what}. Resume with the same ones, or start a new run "
            "in another folder."
        )


def saved_steps(folder: Any) -> list[int]:
    """The steps with a whole checkpoint, in order.

    On a disk Orbax names a folder only once it is whole. A bucket cannot rename one, so there the
    record is written last, and marks the checkpoint as whole.
    """
    found = _numbered(folder)
    return sorted(n for n in found if isinstance(folder, Path) or (found[n] / _RECORD).exists())


def as_json(value: Any, what: str) -> Any:
    """`value` as it will come back from a checkpoint, with arrays as lists."""

    def plain(item: Any) -> Any:
        if hasattr(item, "tolist"):
            return item.tolist()
        raise TypeError(
            f"{what} must hold only numbers, text, arrays, lists and dicts; got {item!r:.60}."
        )

    return json.loads(json.dumps(value, default=plain))


def _as_path(folder: str | os.PathLike[str]) -> Any:
    """A `Path` for a folder on a disk, and etils' likeness of one for a bucket."""
    from etils import epath

    if "://" not in os.fspath(folder):
        return Path(folder).expanduser().resolve()  # Orbax wants absolute paths.
    try:
        return epath.Path(folder)
    except KeyError:
        raise ValueError(f"Checkpoints need a folder, or a gs:// address; got {folder}.") from None


def _numbered(folder: Any) -> dict[int, Any]:
    try:
        entries = list(folder.iterdir()) if folder.is_dir() else []
    except ImportError as error:
        raise ImportError(
            f"{folder} cannot be reached ({error}). For gs:// addresses, run: pip install gcsfs"
        ) from None
    return {int(each.name): each for each in entries if each.name.isdecimal() and each.is_dir()}


@contextlib.contextmanager
def _on_disk(checkpoint: Any) -> Iterator[Path]:
    if isinstance(checkpoint, Path):
        yield checkpoint
        return
    with tempfile.TemporaryDirectory() as local:
        _copy(checkpoint, Path(local))
        yield Path(local)


def _copy(source: Any, target: Any) -> None:
    """Copy a folder's contents between a disk and a bucket, with a checkpoint's record last."""
    target.mkdir(parents=True, exist_ok=True)
    entries = set(source.iterdir()) - {source}  # A bucket may list a folder's own marker.
    for entry in sorted(entries, key=lambda entry: entry.name in _RECORD.split("/")):
        if entry.is_dir():
            _copy(entry, target / entry.name)
        else:
            (target / entry.name).write_bytes(entry.read_bytes())


def _write(folder: Path, step: int, arrays: Arrays, run: dict[str, Any]) -> None:
    import orbax.checkpoint as ocp  # Slow to load, so only where it is used.

    options = ocp.CheckpointManagerOptions(
        max_to_keep=_KEPT,
        enable_async_checkpointing=False,
        cleanup_tmp_directories=True,
        create=False,
        multiprocessing_options=_alone(),
    )
    items = ocp.args.Composite(arrays=ocp.args.StandardSave(arrays), run=ocp.args.JsonSave(run))
    folder.mkdir(parents=True, exist_ok=True)
    with ocp.CheckpointManager(folder, options=options) as manager:
        manager.save(step, args=items, force=True)


def _read_record(folder: Path, name: Any) -> dict[str, Any]:
    with _or_damaged(name):
        run = json.loads((folder / _RECORD).read_bytes())
        if run["format"] != FORMAT:
            raise ValueError(f"its format is {run['format']!r}")
        if 1 != run["version"] <= VERSION and run.pop("checksum") != _record_checksum(run):
            raise ValueError("its record fails the checksum")
    if run["version"] > VERSION:
        raise ValueError(
            f"{name} has the newer format version {run['version']}, and this lexjax reads up to "
            f"{VERSION}. Upgrade lexjax."
        )
    return run


def _read_arrays(folder: Path, run: dict[str, Any], name: Any) -> Arrays:
    import orbax.checkpoint as ocp
    from etils import epath

    with _or_damaged(name):
        types = {key: kind.partition("[") for key, kind in run["arrays"].items()}
        like = {key: np.empty(json.loads(f"[{t[2]}"), t[0]) for key, t in types.items()}
        handler = ocp.StandardCheckpointHandler(multiprocessing_options=_alone())
        arrays = handler.restore(epath.Path(folder / "arrays"), args=ocp.args.StandardRestore(like))
        arrays = {key: np.asarray(array) for key, array in arrays.items()}
        if run["version"] > 1 and checksum(arrays) != run["arrays_checksum"]:
            raise ValueError("its arrays fail the checksum")
    return arrays


@contextlib.contextmanager
def _or_damaged(checkpoint: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax and TensorStore raise many kinds.
        raise ValueError(
            f"The checkpoint {checkpoint} is damaged, or is not from lexjax ({error!s:.100}). "
            "Move it away to resume from the one before, or choose another folder."
        ) from error


def _record_checksum(run: dict[str, Any]) -> str:
    return checksum({"run": np.frombuffer(json.dumps(run, sort_keys=True).encode(), np.uint8)})


def _alone() -> Any:
    """Orbax's options for a process that waits for no other. It has all the arrays."""
    import orbax.checkpoint as ocp

    me = jax.process_index()
    return ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})


def _differences(was: dict[str, Any], now: dict[str, Any]) -> dict[str, str]:
    return {
        name: f"{name} was {was.get(name)!r} and is now {now.get(name)!r}"
        for name in {**was, **now}
        if was.get(name) != now.get(name)
    }
