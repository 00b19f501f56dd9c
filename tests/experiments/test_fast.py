import dataclasses
import functools
import json
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from flax import nnx
from scipy.special import log_softmax

from experiments import digits
from experiments._networks.fast import FastRecipe, FastTrunk, flip_and_shift
from lexjax.training import Model
from tests.experiments.runs import assert_loads

RECIPE = FastRecipe(trunk=functools.partial(FastTrunk, channels=[32]), epochs=4, shift=1)


def test_the_first_layer_whitens_the_patches_of_the_training_images():
    noise = np.random.default_rng(0).integers(64, size=(50, 6, 6, 3))
    images = (noise.cumsum(axis=3) + np.roll(noise, 1, axis=1)).astype(np.uint8)
    trunk = FastTrunk((6, 6, 3), channels=[32], rngs=nnx.Rngs(0))
    trunk.fit_whitening(images)
    positive, negative = np.split(np.reshape(trunk.whiten(images), (-1, 24)), 2, axis=1)
    np.testing.assert_allclose(positive.T @ positive / len(positive), np.eye(12), atol=0.05)
    np.testing.assert_allclose(negative, -positive, atol=1e-5)


def test_augmentation_gives_every_shift_and_mirror_image_and_nothing_else():
    image = np.arange(40, dtype=np.uint8).reshape(4, 5, 2)
    augment = jax.jit(functools.partial(flip_and_shift, most=1))
    changed = augment(jax.random.key(0), np.stack([image] * 300))
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), mode="reflect")
    crops = [padded[top : top + 4, left : left + 5] for top in range(3) for left in range(3)]
    expected = {crop[:, ::side].tobytes() for crop in crops for side in (1, -1)}
    assert {row.tobytes() for row in np.asarray(changed)} == expected


def test_the_smoothed_loss_is_cross_entropy_with_smoothed_labels(tax):
    random, y = np.random.default_rng(0), tax.encode(tax.leaves)
    logits, weights = (
        [random.normal(size=(4, size)) for size in tax.sizes],
        np.array([1, 2, 0, 1.0]),
    )
    targets = [0.8 * np.eye(n)[y[:, i]] + 0.2 / n for i, n in enumerate(tax.sizes)]
    rows = np.array(
        [-(t * log_softmax(z, axis=1)).sum(axis=1) for z, t in zip(logits, targets, strict=True)]
    )
    ours = jax.jit(RECIPE.losses_fn(SimpleNamespace(tax=tax)))(logits, y, weights)
    np.testing.assert_allclose(ours, np.average(rows, axis=1, weights=weights), rtol=1e-5)


@pytest.mark.parametrize("shift", [0, 1])
def test_an_image_and_its_mirror_image_get_one_answer(shift):
    dataset, recipe = (
        digits.load_data().limited(20, 5),
        dataclasses.replace(RECIPE, test_shift=shift),
    )
    model = Model.from_nnx(recipe.network(dataset, dtype="float32", rngs=nnx.Rngs(0)))
    images, mirrored = dataset.test.images, dataset.test.images[:, :, ::-1]
    training = jax.jit(functools.partial(model.apply, train=True, key=None))
    plain = [training(model.params, model.state, x)[0][-1] for x in (images, mirrored)]
    assert not np.allclose(*plain, atol=1e-3)
    np.testing.assert_allclose(model(images)[-1], model(mirrored)[-1], atol=1e-6)


def test_it_learns_and_its_cycle_cannot_be_stretched(tmp_path, monkeypatch):
    recipe = dataclasses.replace(RECIPE, batch_size=32, head_rate=0.02, shift=0, test_every=3)
    monkeypatch.setitem(digits.RECIPES, "fast", recipe)
    flags = ["--model", "fast", "--out", str(tmp_path)]
    digits.main(flags)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert min(metrics["decoded"]["accuracy"]) > 0.75
    assert [each["epoch"] for each in metrics["history"] if "test_accuracy" in each] == [3, 4]
    assert_loads(digits, tmp_path, digits.load_data())
    with pytest.raises(ValueError, match="epochs_of_the_cycle was 4 and is now 5"):
        digits.main([*flags, "--resume", "--epochs", "5"])
