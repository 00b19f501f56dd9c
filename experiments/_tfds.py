"""Image data sets through TensorFlow Datasets."""

import contextlib
import sys

import numpy as np

from experiments._data import Split

_OTHER_WAY = "pass the official files with --data-dir"


def load(name: str) -> tuple[Split, Split]:
    """The training and the test split, downloaded on first use to $TFDS_DATA_DIR or its default."""
    try:
        import tensorflow_datasets as tfds

        # Standard output is for results. Reading array records needs no TensorFlow session.
        with contextlib.redirect_stdout(sys.stderr):
            builder = _builder(tfds, name)
            builder.download_and_prepare()
        return _read(builder, "train"), _read(builder, "test")
    except ImportError as error:
        raise ImportError(
            f"Downloading {name} needs the tfds extra ({error.name or 'a package'} is missing). "
            f"Run pip install '.[tfds]' in the lexjax checkout, or {_OTHER_WAY}."
        ) from error
    except Exception as error:  # The download's errors share no base class.
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]:.200}"
        raise OSError(
            f"TensorFlow Datasets could not get {name} ({cause}). "
            f"Check the network and the disk, or {_OTHER_WAY}."
        ) from error
