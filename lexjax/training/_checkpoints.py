"""A run's checkpoints, in Orbax's layout.

Each is a folder named after its step. "arrays" holds the leaves of the `TrainState`, keyed by
their paths, and "run" holds JSON with the format version, the settings and the history.
"""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax

from lexjax.training._arrays import differences, filled, named_arrays, named_types
from lexjax.training._step import TrainState

FORMAT = "lexjax.checkpoint"
VERSION = 1
_KEPT = 2


class Progress(NamedTuple):
    """Where a run stands."""

    state: TrainState
    history: list[dict[str, Any]]
    seconds: float  # Spent on the unfinished epoch.


class Checkpoints:
    """The checkpoints of the run with these `settings`. Only `save` writes to the folder."""

    def __init__(self, folder: str | os.PathLike[str], settings: dict[str, Any]) -> None:
        self.folder = Path(folder).expanduser().resolve()  # Orbax wants absolute paths.
        self.settings = as_json(settings, "`settings`")

    def start(self, fresh: TrainState, *, resume: bool) -> Progress:
        """The latest checkpoint if `resume` and there is one, or else `fresh`."""
        steps = saved_steps(self.folder)
        if not steps:
            self.folder.mkdir(parents=True, exist_ok=True)  # Fail now, not after an epoch.
            return Progress(fresh, [], 0.0)
        if not resume:
            raise FileExistsError(
                f"{self.folder} already holds checkpoints, up to step {steps[-1]:,}. "
                "Pass resume=True to go on from there, or choose another folder."
            )
        import orbax.checkpoint as ocp  # Slow to load, so only where it is used.

        latest = self.folder / str(steps[-1])
        run = _restore(latest, "run", ocp.JsonCheckpointHandler(), ocp.args.JsonRestore())
        self._check_same_run(run, latest)
        expected = named_arrays(fresh)
        self._check_same_arrays(run["arrays"], named_types(fresh))
        handler = ocp.StandardCheckpointHandler(multiprocessing_options=_alone())
        stored = _restore(latest, "arrays", handler, ocp.args.StandardRestore(expected))
        return Progress(filled(fresh, stored), run["history"], run["seconds"])

    def save(self, progress: Progress) -> None:
        """Add a checkpoint, whole or not at all, and then drop the oldest."""
        import orbax.checkpoint as ocp

        arrays = named_arrays(progress.state)
        run = {
            "format": FORMAT,
            "version": VERSION,
            "settings": self.settings,
            "arrays": named_types(progress.state),
            "history": progress.history,
            "seconds": progress.seconds,
        }
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT,
            enable_async_checkpointing=False,
            cleanup_tmp_directories=True,
            create=False,
            multiprocessing_options=_alone(),
        )
        items = ocp.args.Composite(arrays=ocp.args.StandardSave(arrays), run=ocp.args.JsonSave(run))
        self.folder.mkdir(parents=True, exist_ok=True)
        with ocp.CheckpointManager(self.folder, options=options) as manager:
            manager.save(int(progress.state.step), args=items, force=True)

    def _check_same_run(self, run: Any, latest: Path) -> None:
        if not isinstance(run, dict) or run.get("format") != FORMAT:
            raise ValueError(f"{latest} was not written by lexjax. Choose another folder.")
        if run["version"] > VERSION:
            raise ValueError(
                f"{latest} has the newer format version {run['version']}, and this lexjax reads "
                f"up to {VERSION}. Upgrade lexjax."
            )
        changes = differences(run["settings"], self.settings)
        # Digests say nothing to a reader, and often differ only because another setting does.
        digests = [name for name in ("data", "taxonomy") if changes.pop(name, None)]
        if changes or digests:
            listed = "; ".join(changes.values()) or f"the {digests[-1]} has changed"
            raise ValueError(
                f"The run in {self.folder} had other settings: {listed}. "
                "Resume with the same ones, or start a new run in another folder."
            )

    def _check_same_arrays(self, stored: dict[str, str], expected: dict[str, str]) -> None:
        if changes := differences(stored, expected):
            raise ValueError(
                f"The run in {self.folder} had another model or optimiser: "
                f"{next(iter(changes.values()))}. Resume with the same ones, or start a new run "
                "in another folder."
            )


def saved_steps(folder: Path) -> list[int]:
    """The steps with a whole checkpoint, in order. Orbax names a folder only once it is whole."""
    names = [entry.name for entry in folder.iterdir() if entry.is_dir()] if folder.is_dir() else []
    return sorted(int(name) for name in names if name.isdecimal())


def as_json(value: Any, what: str) -> Any:
    """`value` as it will come back from a checkpoint, with arrays as lists."""

    def plain(item: Any) -> Any:
        if hasattr(item, "tolist"):
            return item.tolist()
        raise TypeError(
            f"{what} must hold only numbers, text, arrays, lists and dicts; got {item!r:.60}."
        )

    return json.loads(json.dumps(value, default=plain))


def _alone() -> Any:
    """Orbax's options for a process that waits for no other. Each has all the weights."""
    import orbax.checkpoint as ocp

    me = jax.process_index()
    return ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})


def _restore(checkpoint: Path, item: str, handler: Any, args: Any) -> Any:
    from etils import epath

    try:
        return handler.restore(epath.Path(checkpoint / item), args=args)
    except Exception as error:  # Orbax and TensorStore raise many kinds.
        raise ValueError(
            f"The checkpoint {checkpoint} is damaged, or is not from lexjax ({error!s:.100}). "
            "Move it away to resume from the one before, or choose another folder."
        ) from error
