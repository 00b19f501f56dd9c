"""The definitions, written node by node and solved by trying everything."""

import itertools

import numpy as np

from lexjax import Taxonomy


def small_tree(rng, nodes):
    paths = [()]
    for name in range(nodes):
        paths.append((*paths[rng.integers(len(paths))], name))
    return Taxonomy.from_paths(paths)


def edges(tax):
    """(node, parent) places in a vector with the root appended."""
    nodes = [*tax.nodes, ()]
    return [(i, nodes.index(node[:-1])) for i, node in enumerate(tax.nodes)]


def bit_vectors(tax):
    return [(*bits, 1) for bits in itertools.product((0, 1), repeat=len(tax.nodes))]


def all_targets(tax):
    pairs = edges(tax)
    return np.array([y[:-1] for y in bit_vectors(tax) if all(y[i] <= y[p] for i, p in pairs)])


def all_answers(tax, *, abstain=True):
    """Every allowed (h, r), also with h = 1 where r = 0: [2, answers, nodes]."""
    pairs = edges(tax)
    rs = [r for r in bit_vectors(tax) if all(r[i] + r[p] >= 1 for i, p in pairs)]
    answers = [
        (h[:-1], r[:-1])
        for h, r in itertools.product(bit_vectors(tax), rs if abstain else rs[-1:])
        if all(h[i] * r[p] <= h[p] * r[p] for i, p in pairs)
    ]
    return np.array(answers).swapaxes(0, 1)


def loss_table(h, r, targets, tax, cost, abstain_cost, after_cost):
    """The Ha-loss of every answer against every target: [answers, targets]."""
    h, r, y = (np.column_stack([a, np.ones(len(a))]).T for a in (h, r, targets))
    h, r, y = h[:, :, None], r[:, :, None], y[:, None, :]
    total = 0
    for i, p in edges(tax):
        wrong, parent_right = h[i] != y[i], h[p] == y[p]
        total += cost[i] * wrong * parent_right * r[i] * r[p]
        total += abstain_cost[i] * (1 - r[i]) * parent_right
        total += after_cost[i] * wrong * (1 - r[p])
    return total


def random_costs(rng, tax):
    return rng.uniform(0, [[1], [0.4], [1]], (3, len(tax.nodes)))
