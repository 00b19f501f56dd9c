"""A frozen backbone that turns texts or images into vectors, and remembers them."""

import dataclasses
import functools
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from flax import nnx
from tqdm import tqdm

from lexjax.pretrained._backbone import Backbone, build
from lexjax.pretrained._batches import Batch, image_batches, text_batches
from lexjax.pretrained._bert import Bert
from lexjax.pretrained._cache import Cache
from lexjax.pretrained._images import UnreadableImageError, image_path, read_image
from lexjax.pretrained._source import Source, locate

DEFAULT_IMAGE_ENCODER = "facebook/dinov2-small"
_SECONDS_BETWEEN_WRITES = 2.0


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Encoder:
    """What `open_encoder` returns.

    Attributes:
        backbone: The network.
        identity: Its "name", "revision" and "image_size", and a "digest" of its weights and of
            the settings that decide its output. Encoders with one digest are the same.
    """

    backbone: Backbone
    identity: dict[str, Any]

    @property
    def kind(self) -> str:
        """What it takes: "text" or "image"."""
        return self.backbone.kind

    @property
    def width(self) -> int:
        """The length of its vectors."""
        return self.backbone.width

    def embed(
        self, items: Iterable[Any], *, progress: bool = False
    ) -> tuple[np.ndarray, dict[int, str]]:
        """A vector for each item; and by position, why those that are NaN could not be read.

        Args:
            items: Strings; or for images, paths, PIL images or arrays of bytes.
            progress: Whether to show a bar on standard error, if there is anything to compute.
        """
        items = list(items)
        keys: dict[int, bytes] = {}
        problems: dict[int, str] = {}
        for position, item in enumerate(items):
            if self.kind == "text" and not isinstance(item, str):
                problems[position] = f"it is not a text, but {item!r:.40}"
                continue
            try:
                keys[position] = _text_key(item) if self.kind == "text" else _image_key(item)
            except UnreadableImageError as error:
                problems[position] = error.reason
        cache = Cache(self.identity)
        known = cache.read(set(keys.values()))
        unknown = {key: items[position] for position, key in keys.items() if key not in known}
        reasons: dict[bytes, str] = {}
        if unknown:
            known |= self._compute(unknown, cache, reasons, progress)
        vectors = np.full((len(items), self.width), np.nan, np.float32)
        for position, key in keys.items():
            if key in known:
                vectors[position] = known[key]
            else:
                problems[position] = reasons[key]
        return vectors, dict(sorted(problems.items()))

    def _compute(
        self, items: dict[bytes, Any], cache: Cache, reasons: dict[bytes, str], progress: bool
    ) -> dict[bytes, np.ndarray]:
        done: dict[bytes, np.ndarray] = {}
        unsaved: dict[bytes, np.ndarray] = {}
        saved_at = time.monotonic()
        bar = tqdm(desc="Embedding", total=len(items), unit=self.kind, disable=not progress)
        try:
            for keys, vectors in self._outputs(self._batches(items, reasons.__setitem__)):
                if not np.isfinite(vectors).all():
                    raise ValueError(
                        f"The encoder {self.identity['name']} gives numbers that are not finite, "
                        "so its weights are damaged. Get them again."
                    )
                unsaved.update(zip(keys, vectors, strict=False))
                bar.update(len(done) + len(unsaved) + len(reasons) - bar.n)
                if time.monotonic() - saved_at > _SECONDS_BETWEEN_WRITES:
                    cache.write(unsaved)
                    done |= unsaved
                    unsaved, saved_at = {}, time.monotonic()
        finally:  # So that an interrupted run goes on from here.
            bar.close()
            cache.write(unsaved)
        return done | unsaved

    def _batches(
        self, items: dict[bytes, Any], on_problem: Callable[[bytes, str], None]
    ) -> Iterator[Batch]:
        if isinstance(self.backbone, Bert):
            return text_batches(self.backbone.reading, items)
        return image_batches(self.backbone.framing, items, on_problem)

    def _outputs(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Each batch's result, fetched only after the next batch has been read meanwhile."""
        graph, state = nnx.split(self.backbone)
        arrays, tree = jax.tree.flatten(state)
        running = None
        for keys, inputs in batches:
            if running:
                yield jax.device_get(running)
            running = keys, _forward(graph, tree, arrays, inputs)
        if running:
            yield jax.device_get(running)


def open_encoder(
    name_or_folder: str | os.PathLike[str],
    *,
    image_size: int | None = None,
    expect: Mapping[str, Any] | None = None,
) -> Encoder:
    """The encoder of this name on Hugging Face, or in this folder.

    Args:
        name_or_folder: As for `load_backbone`.
        image_size: By default the one in `expect`, or the publisher's. Text encoders ignore it.
        expect: The `identity` that a model was fitted with. That revision is fetched, and an
            encoder that would give other vectors is refused.
    """
    expect = expect or {}
    is_same_name = name_or_folder == expect.get("name")
    source = locate(name_or_folder, expect["revision"] if is_same_name else None)
    backbone, digest = _load(source, expect.get("image_size") if image_size is None else image_size)
    size = None if isinstance(backbone, Bert) else backbone.framing.size
    identity = {"name": source.name, "revision": source.revision, "digest": digest}
    if expect and digest != expect["digest"]:
        raise ValueError(
            f"The model was fitted with the encoder {_described(expect)}, but "
            f"{_described(identity)} has other weights or settings. Give the first, by name or "
            "as a folder, or fit the model again."
        )
    if expect and size != expect["image_size"]:
        raise ValueError(
            f"The model was fitted with the image size {expect['image_size']}, not {size}. "
            "Leave the size out, or fit the model again."
        )
    return Encoder(backbone, {**identity, "image_size": size})


@functools.lru_cache(maxsize=4, typed=True)  # A model opens its encoders at every prediction.
def _load(source: Source, image_size: int | None) -> tuple[Backbone, str]:
    backbone = build(source, image_size)
    with source.weights().open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    # Model files hold this digest, so what goes into it must never change.
    digest.update(json.dumps(backbone.settings(), sort_keys=True).encode())
    return backbone, digest.hexdigest()


@functools.partial(jax.jit, static_argnums=(0, 1))
def _forward(graph: Any, tree: Any, arrays: list[jax.Array], inputs: np.ndarray) -> jax.Array:
    # An accelerator's default precision would make a cached vector depend on where it was made.
    with jax.default_matmul_precision("highest"):
        return nnx.merge(graph, tree.unflatten(arrays))(inputs)


def _described(identity: Mapping[str, Any]) -> str:
    revision = f"@{identity['revision']}" if identity["revision"] else ""
    return f"{identity['name']}{revision} (digest {identity['digest'][:12]})"


def _text_key(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def _image_key(item: Any) -> bytes:
    if (path := image_path(item)) is None:
        image = read_image(item)
        return hashlib.sha256(f"pixels {image.size}".encode() + image.tobytes()).digest()
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise UnreadableImageError(error.strerror or str(error), path) from None
