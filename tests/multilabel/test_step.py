import jax
import numpy as np
import optax
import pytest
from scipy import sparse

import lexjax
from lexjax._features import Features
from lexjax._models.layers import init_params
from lexjax._models.recipe import StepSettings
from lexjax._models.traced import logits_of
from lexjax.multilabel._models.step import Batches, narrowed
from lexjax.training import Batch, Model, initial_state

SETTINGS = StepSettings("logits", smoothing=0.0)


def problem(tax, columns):
    rng = np.random.default_rng(0)
    entries = sparse.random(16, 60, 0.1, "csr", np.float32, rng)
    entries.resize(16, columns)
    features = Features(
        rng.normal(size=(16, 3)).astype(np.float32), entries, *np.zeros((3, 16), bool)
    )
    params = init_params(rng, features, 8, tax)

    def apply(params, state, x, *, train, key):
        return logits_of(params, x.dense, x.values @ params["table"], tax, protect="logits"), state

    trainer = narrowed(apply, lambda logits, y, _: lexjax.level_losses(logits, y, tax), SETTINGS)
    model = Model(trainer.apply, params, np.zeros(3, np.float32))
    batches = Batches(features, np.arange(16), np.zeros(columns, np.float32), 8)
    y = tax.encode([tax.leaves[i % 4] for i in range(16)])
    return features, y, params, trainer, initial_state(model, trainer.optimizer, 2), batches


def test_sparse_steps_equal_steps_on_the_dense_matrix(tax):
    features, y, params, trainer, state, batches = problem(tax, 60)
    table, sums = params.pop("table").astype(float), np.full(60, 1e-10)
    adam = optax.adamw(SETTINGS.learning_rate, weight_decay=SETTINGS.weight_decay)
    adam_state = adam.init(params)

    @jax.jit
    @jax.grad
    def gradient(weights, dense, whole, labels):
        logits = logits_of(weights[0], dense, whole @ weights[1], tax, protect="logits")
        return lexjax.level_losses(logits, labels, tax).sum()

    @jax.jit
    def adam_step(params, state, grads):
        updates, state = adam.update(grads, state, params)
        return optax.apply_updates(params, updates), state

    for rows in np.arange(8), np.arange(8, 16), np.arange(4, 12):
        state = trainer.step(state, Batch(batches[rows], y[rows], np.ones(8, np.float32)))
        whole = features.sparse[rows].toarray()
        rest, of_table = gradient((params, table), features.dense[rows], whole, y[rows])
        sums += np.mean(np.square(of_table), axis=1)
        table -= SETTINGS.table_rate * np.asarray(of_table) / np.sqrt(sums)[:, None]
        params, adam_state = adam_step(params, adam_state, rest)
    expected = {**params, "table": table}
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), state.params, expected)


def test_a_step_neither_computes_on_nor_copies_the_whole_table(tax):
    costs = []
    for columns in (1000, 100_000):
        _, y, _, trainer, state, batches = problem(tax, columns)
        batch = Batch(batches[np.arange(8)], y[:8], np.ones(8, np.float32))
        program = trainer.step.lower(state, batch).compile()
        costs.append(
            (program.cost_analysis()["flops"], program.memory_analysis().temp_size_in_bytes)
        )
    assert costs[1] == pytest.approx(costs[0], rel=0.05)


def test_a_batch_far_fuller_than_the_others_loses_nothing():
    entries = sparse.lil_matrix((5000, 3000), dtype=np.float32)
    entries[:, 0], entries[4321] = 1, 2
    features = Features(
        np.zeros((5000, 0), np.float32), entries.tocsr(), *np.zeros((3, 5000), bool)
    )
    batches = Batches(features, np.arange(5000), np.zeros(3000, np.float32), 2)
    assert batches[np.array([0, 1])].values.shape == (2, 256)
    assert batches[np.array([0, 4321])].values.sum(axis=1).tolist() == [1, 6000]
