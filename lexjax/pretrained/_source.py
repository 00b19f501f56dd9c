"""An encoder's files, from a local folder or from Hugging Face. None of them can run code."""

import dataclasses
import functools
import importlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm import tqdm

WEIGHTS = "model.safetensors"
_SETTINGS = [
    "config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
]


@dataclasses.dataclass(frozen=True)
class Source:
    """The folder with an encoder's files, under the name that the user knows it by.

    Attributes:
        name: The name on Hugging Face, or the absolute path of a local folder.
        revision: The commit on Hugging Face; None for a local folder.
        folder: Where the files are.
        stamp: Changes when one of the files does.
        settings: The content of the JSON files, where a model holds them in place of a folder.
    """

    name: str
    revision: str | None
    folder: Path
    stamp: tuple[Any, ...]
    settings: dict[str, Any] | None = dataclasses.field(default=None, compare=False)

    def all_settings(self) -> dict[str, Any]:
        """The content of each JSON file that an encoder may have."""
        return {file: self.read(file) for file in _SETTINGS}

    def read(self, file: str, *, required: bool = False) -> Any:
        """A JSON file's content; an empty dict if there is no such file and none is required."""
        if self.settings is not None:
            return self.settings[file]
        try:
            return json.loads((self.folder / file).read_bytes())
        except FileNotFoundError:
            if required:
                raise ValueError(
                    f"The encoder {self.name} has no {file}. It needs the files that its "
                    "publisher gives, or that transformers' save_pretrained writes."
                ) from None
            return {}
        except ValueError as error:
            raise self.damaged(file, error) from None

    @property
    def has_weights(self) -> bool:
        """Whether the file of weights is here already."""
        return (self.folder / WEIGHTS).is_file()

    def weights(self) -> Path:
        """The file of weights. It is downloaded only now, when the rest is known to be usable."""
        path = self.folder / WEIGHTS
        if self.revision and not path.is_file():
            hub = require("huggingface_hub")
            _ask_hub(self.name, hub.hf_hub_download, filename=WEIGHTS, revision=self.revision)
        if not path.is_file():
            raise _no_weights(self.name)
        return path

    def damaged(self, file: str, cause: object) -> ValueError:
        """The error for a file that cannot be what its name says."""
        return ValueError(
            f"{self.folder / file} is damaged or cut short ({cause}). Get it again; "
            "a git clone needs `git lfs pull`."
        )


def locate(name_or_folder: str | os.PathLike[str], revision: str | None = None) -> Source:
    """A local folder if there is one, or else "owner/name" or "owner/name@revision"."""
    if not isinstance(name_or_folder, str | os.PathLike) or not os.fspath(name_or_folder):
        raise ValueError(
            f"An encoder is a name on Hugging Face or a folder; got {name_or_folder!r:.60}."
        )
    text = os.fspath(name_or_folder)
    folder = Path(text).expanduser()
    name, _, asked = text.partition("@")
    if folder.is_dir():
        name, revision, folder = str(folder.resolve()), None, folder.resolve()
    elif folder.exists():
        raise ValueError(f"The encoder {text} is a file. Give the folder that holds {WEIGHTS}.")
    elif name_or_folder != text or name[:1] in "./~" or "\\" in name or name.count("/") > 1:
        raise ValueError(
            f"The encoder's folder {text} does not exist. If it has moved, give its new place as "
            "`--encoder`, or as `encoder` in Python."
        )
    else:
        hub_cache = require("huggingface_hub.constants").HF_HUB_CACHE
        folder = _snapshot(name, asked or revision, hub_cache)
        revision = folder.name
    files = [file.stat() for file in (folder / f for f in [*_SETTINGS, WEIGHTS]) if file.is_file()]
    stamp = tuple((file.st_ino, file.st_size, file.st_mtime_ns) for file in files)
    return Source(name, revision, folder, stamp)


@functools.cache  # A process asks once, and so keeps to one revision.
def _snapshot(name: str, revision: str | None, hub_cache: str) -> Path:
    download = require("huggingface_hub").snapshot_download
    options = {"allow_patterns": _SETTINGS, "cache_dir": hub_cache, "tqdm_class": _NoBar}
    return Path(_ask_hub(name, download, revision=revision, **options))


def _ask_hub(name: str, download: Callable[..., str], **options: Any) -> str:
    errors = require("huggingface_hub.errors")
    try:
        return download(name, **options)
    except errors.GatedRepoError:
        raise ValueError(
            f"The encoder {name} is gated. Accept its terms on huggingface.co, and run "
            "`hf auth login`."
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise ValueError(
            f"The encoder {name} is neither a folder nor a public model on Hugging Face. "
            "Check its spelling; a name there looks like sentence-transformers/all-MiniLM-L6-v2."
        ) from None
    except errors.RevisionNotFoundError:
        raise ValueError(f"The encoder {name} has no revision {options['revision']}.") from None
    except Exception as error:  # The client's HTTP library, and so its errors, vary by version.
        is_offline = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not is_offline:
            raise _no_weights(name) from None
        pin = f" --revision {options['revision']}" if options["revision"] else ""
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise OSError(
            f"Could not download the encoder {name} from Hugging Face ({cause:.200}). Check the "
            "name and the connection. With no network, use a local folder: on another machine "
            f"run `hf download {name}{pin} --local-dir encoder`, copy that folder here, and "
            'give it as `--encoder encoder`, or encoder="encoder" in Python.'
        ) from error


def _no_weights(name: str) -> ValueError:
    return ValueError(
        f"The encoder {name} has no {WEIGHTS}. Its weights must be in that one file; "
        "pickles such as pytorch_model.bin could run code, and are never read."
    )


class _NoBar(tqdm):
    """Keeps the client from drawing a bar each time that it finds the small files in its cache."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options.pop("name", None)
        super().__init__(*args, **{**options, "disable": True})


def require(module: str) -> Any:
    """Import a library of the `pretrained` extra, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Images and pretrained encoders need lexjax's `pretrained` extra ({error}). "
            "In the clone of lexjax, run: pip install '.[pretrained]'"
        ) from None
