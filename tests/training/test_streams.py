import functools
import itertools
import threading
import weakref

import chex
import grain
import numpy as np
import optax
import pytest

from lexjax.training import Model
from tests.oracle import Oracle
from tests.training.networks import BATCHES, TAX, Killed, X, Y, kill_at, linear_model, train

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def from_stream(batches, **options):
    return train(linear_model(), x=batches, y=None, optimizer=optax.sgd(0.5), **options)


@functools.cache
def by_hand(steps):
    """The heads after gradient descent on so many of the batches, in a circle."""
    heads = linear_model().params
    for x, y in itertools.islice(itertools.cycle(BATCHES), steps):
        slopes = Oracle(heads, x - 5, y, TAX, "none").at_heads
        heads = [{n: h[n] - 0.5 * s[n] for n in h} for h, s in zip(heads, slopes, strict=True)]
    return heads


def assert_trained(model, steps):
    chex.assert_trees_all_close(model.params, by_hand(steps), atol=1e-4)


def in_one_buffer():
    buffer = np.empty((16, 4))
    for x, y in BATCHES:
        buffer[: len(x)] = x
        yield buffer[: len(x)], y.tolist()


def from_grain():
    return grain.MapDataset.source(list(zip(X, Y, strict=True))).batch(16)


def from_torch():
    torch = pytest.importorskip("torch")
    rows = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    return torch.utils.data.DataLoader(rows, batch_size=16)


def from_tensorflow():
    return pytest.importorskip("tensorflow").data.Dataset.from_tensor_slices((X, Y)).batch(16)


@pytest.mark.parametrize("make", [lambda: in_one_buffer, from_grain, from_torch, from_tensorflow])
def test_a_stream_gives_gradient_descent_on_its_batches(make):
    model, history = from_stream(make())
    assert_trained(model, 12)
    assert len(history) == 3


@pytest.mark.parametrize("make", [from_grain, from_tensorflow])
def test_an_endless_data_set_needs_the_length_of_an_epoch(make):
    with pytest.raises(ValueError, match=r"no end.*steps_per_epoch"):
        from_stream(make().repeat())


def test_a_torch_loader_may_give_a_tuple_of_inputs():
    torch = pytest.importorskip("torch")
    loader = torch.utils.data.DataLoader([((x, 1), y) for x, y in zip(X, Y, strict=True)], 16)
    assert_trained(from_stream(loader, augment=lambda key, x: x[0] * x[1][:, None])[0], 12)


def test_epochs_of_a_set_length_take_up_where_the_last_ended():
    assert_trained(from_stream(BATCHES, steps_per_epoch=3)[0], 9)
    endless = itertools.cycle(BATCHES)
    model, _ = from_stream(endless, steps_per_epoch=3, stop_when=lambda history: len(history) == 2)
    assert_trained(model, 6)
    assert next(endless) is BATCHES[2]  # Nothing was read ahead and dropped.


def test_weights_count_and_only_a_larger_batch_is_traced_anew():
    weights, traced = np.arange(50.0) // 10, []

    def losses_fn(outputs, y, weights):
        traced.append(len(y))
        return [y @ weights / (weights.sum() + 1e-9)]

    cuts = [slice(0, 10), slice(10, 13), slice(13, 43), slice(43, 50)]
    batches = [({"x": X[cut]}, X[cut, 0], weights[cut]) for cut in cuts]
    model = Model(lambda w, state, x, **_: (w, state), 0.0)
    _, history = train(model, x=batches, y=None, tax=None, losses_fn=losses_fn)
    assert history[-1]["losses"] == pytest.approx([np.average(X[:, 0], weights=weights)])
    assert traced == [10, 10, 30]  # The first finds the number of losses.


def test_one_other_thread_reads_a_little_ahead_and_batches_are_not_kept():
    threads, made, alive, is_ahead = set(), [], [], threading.Event()

    def batches():
        for x, y in BATCHES * 10:
            threads.add(threading.current_thread())
            made.append(weakref.ref(x := x.copy()))
            if len(made) == 4:
                is_ahead.set()
            yield x, y

    def on_step(model, record):
        assert is_ahead.wait(60)
        assert len(made) <= record["step"] + 4
        alive.append(sum(batch() is not None for batch in made))

    from_stream(batches, epochs=2, on_step=on_step, every_steps=1)
    (thread,) = threads
    assert thread is not threading.current_thread()
    assert not thread.is_alive()
    assert max(alive) < 5


class Counted:
    """The rows, with a count of how many were read."""

    reads = 0

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        self.reads += 1
        return X[row], Y[row]

    def __repr__(self):
        return "Counted()"


def shuffled(rows):
    dataset = grain.MapDataset.source(rows).shuffle(seed=0).repeat()
    return iter(dataset.to_iter_dataset(grain.ReadOptions(0, 0)).batch(8))


def loader(rows):
    sampler = grain.samplers.IndexSampler(len(rows), shuffle=True, seed=0)
    options = {"operations": [grain.transforms.Batch(8)], "read_options": grain.ReadOptions(0, 0)}
    return grain.DataLoader(data_source=rows, sampler=sampler, **options)


@pytest.mark.parametrize("make", [shuffled, loader])
def test_grain_resumes_exactly_without_reading_again(make, tmp_path):
    options = {"steps_per_epoch": 5, "epochs": 2}
    saved = {"checkpoint_dir": tmp_path, "resume": True, **options}
    with pytest.raises(Killed):
        from_stream(make(Counted()), **kill_at(8), **saved)
    model, history = from_stream(make(rows := Counted()), **saved)
    expected, whole = from_stream(make(Counted()), **options)
    chex.assert_trees_all_equal(model.params, expected.params)
    assert [record["losses"] for record in history] == [record["losses"] for record in whole]
    assert rows.reads == 8 * (1 + 3)  # A batch for its shapes, and those after the checkpoint.


def test_a_bad_batch_loses_nothing_and_the_mended_stream_resumes(tmp_path):
    passes = iter([BATCHES, [*BATCHES[:2], (X[:, :3], Y)]])
    message = r"Batch 3 .* `x` is float32\[3\], but was float32\[4\] in the first batch. Pad"
    with pytest.raises(ValueError, match=message) as caught:
        from_stream(lambda: next(passes), checkpoint_dir=tmp_path)
    assert_trained(caught.value.model, 6)
    assert caught.value.__notes__ == [
        f"The training up to step 6 is saved in {tmp_path}, and in error.model."
    ]
    with pytest.raises(ValueError, match="has 1 batches, but the run had already read 2"):
        from_stream(BATCHES[:1], checkpoint_dir=tmp_path, resume=True)
    assert_trained(from_stream(BATCHES, checkpoint_dir=tmp_path, resume=True)[0], 12)


def test_the_sources_own_error_keeps_its_type_and_the_training():
    def batches():
        yield from BATCHES[:3]
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone") as caught:
        from_stream(batches)
    assert_trained(caught.value.model, 3)


@pytest.mark.parametrize(
    ("passes", "options", "message", "steps", "epochs"),
    [
        (None, {}, "read only once, so it gives one epoch and not 3", 4, 1),
        (None, {"steps_per_epoch": 3}, "1 of the 3 batches of epoch 2 of 3. It gives no", 4, 2),
        ([BATCHES, []], {}, "0 of the 4 batches of epoch 2 of 3. It gives no more", 4, 1),
        ([BATCHES, BATCHES[:3], BATCHES[3:]], {}, "3 of the 4 .* Training goes on", 8, 3),
    ],
)
def test_a_stream_that_ends_early_warns_once(passes, options, message, steps, epochs):
    with pytest.warns(UserWarning, match=message) as caught:
        model, history = from_stream(iter(passes).__next__ if passes else iter(BATCHES), **options)
    assert (len(caught), len(history)) == (1, epochs)
    assert_trained(model, steps)


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        ([], {}, "The stream has no batches"),
        ([{"x": X, "y": Y}], {}, r"first batch .* must be \(x, y\) or"),
        ([(X, Y), (X, Y + 1)], {}, "Batch 2 .* Encode the labels with this same taxonomy"),
        ([(X, Y[1:])], {}, "`x` has 50 rows, but `y` has 49"),
        ([(X[0], Y[0])], {}, "`y` is one label"),
        (X, {}, "`y` is None"),
        (BATCHES, {"weights": np.ones(50)}, r"yield \(x, y, weights\)"),
        (BATCHES, {"steps_per_epoch": 0}, "at least 1"),
    ],
)
def test_streams_that_do_not_fit(batches, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        from_stream(batches, **options)
