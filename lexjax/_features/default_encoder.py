"""The pretrained encoders that `quality="best"` takes, unless the user names others."""

import importlib.metadata
import importlib.util
import re
from collections.abc import Sequence

from lexjax._base import say

# Each with the size of its download in megabytes.
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2", 91
LARGE_ENGLISH = "sentence-transformers/all-mpnet-base-v2", 438  # It does eight times the work.
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 480

_SAMPLED_TEXTS, _READ_CHARACTERS = 2000, 300
_ENGLISH_SHARE = 0.65
# Short words suit any language. In the scripts from Hebrew to Khmer, \w would miss the vowel signs.
_words = re.compile(r"[\u0590-\u17ff]+|[^\W\d_]{4,}|[^\W\x00-\u2fff]+").findall


def default_text_encoder(texts: Sequence[str], *, affords_large: bool, verbose: bool) -> str:
    """An English one if it has most of the texts' words whole, and else the multilingual one."""
    from lexjax.pretrained import locate

    english = LARGE_ENGLISH if affords_large else ENGLISH
    known = locate(english[0]).read("tokenizer.json", required=True)["model"]["vocab"]
    sample = texts[:: 1 + len(texts) // _SAMPLED_TEXTS]
    words = [word for text in sample for word in _words(text[:_READ_CHARACTERS].lower())]
    is_english = sum(w.isascii() and w in known for w in words) >= _ENGLISH_SHARE * len(words)
    language = "seem to be English" if is_english else "do not seem to be English"
    chosen = english if is_english else MULTILINGUAL
    return _announced(f"The texts {language}, so the encoder", *chosen, verbose)


def default_image_encoder(*, verbose: bool) -> str:
    """The same as without `quality="best"`."""
    from lexjax.pretrained import DEFAULT_IMAGE_ENCODER

    return _announced("The encoder of the pictures", DEFAULT_IMAGE_ENCODER, 88, verbose)


def _announced(subject: str, name: str, megabytes: int, verbose: bool) -> str:
    """The choice is said if `verbose`, and always before a download."""
    from lexjax.pretrained import locate

    if (is_missing := not locate(name).has_weights) or verbose:
        here = "" if is_missing else " that is here already"
        say(f"{subject} is {name}, a download of {megabytes} MB{here}.")
    return name


def has_accelerator() -> bool:
    """Whether JAX finds a GPU or a TPU. It is asked only if it was installed for one."""
    if not (
        importlib.metadata.entry_points(group="jax_plugins") or importlib.util.find_spec("libtpu")
    ):
        return False
    import jax

    return jax.default_backend() != "cpu"
