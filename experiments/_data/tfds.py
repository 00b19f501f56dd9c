"""Image data sets through TensorFlow Datasets."""

import contextlib
import importlib.util
import os
import sys
from typing import Any

import numpy as np

from experiments._data.dataset import Split

_OTHER_WAY = "pass the official files with --data-dir"


def load(name: str) -> tuple[Split, Split]:
    """The training and the test split, downloaded on first use to $TFDS_DATA_DIR or its default."""
    try:
        import tensorflow_datasets as tfds

        with contextlib.redirect_stdout(sys.stderr):  # Standard output is for results.
            # TFDS itself reads the variable only once, when it is imported.
            builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
            if not builder.is_prepared():
                _download(builder)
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


def _download(builder: Any) -> None:
    from tensorflow_datasets.core.download import downloader

    _import_tensorflow()
    downloader.MAX_RETRIES = 3  # Its own ten keep a user with no network waiting three minutes.
    # Unlike the default format, array_record is read without TensorFlow, but it is Linux's alone.
    file_format = "array_record" if importlib.util.find_spec("array_record") else "tfrecord"
    builder.download_and_prepare(file_format=file_format)


def _read(builder: Any, split: str) -> Split:
    if getattr(builder.info.file_format, "value", None) == "array_record":
        examples = builder.as_data_source(split)
    else:  # TFRecord files.
        _import_tensorflow()
        examples = builder.as_dataset(split).as_numpy_iterator()
    # In the order of the official files where that is recorded, so that both ways in give one run.
    ordered = sorted(examples, key=lambda example: example.get("id", b""))
    images = np.stack([example["image"] for example in ordered])
    return Split(images, np.array([example["label"] for example in ordered], np.int32))


def _import_tensorflow() -> None:
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")  # It would take the memory that JAX needs.
