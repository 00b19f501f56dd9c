"""How a training step on a graph grows with its nodes."""

from typing import Any

import jax
import numpy as np

from experiments._bench.timing import Work, compile_work, race
from lexjax import multilabel

_ROWS, _WIDTH, _LEVELS = 128, 256, 12


def measure(sizes: list[int], rounds: int) -> dict[str, dict[str, Any]]:
    """For each number of nodes, the figures of `race`."""
    return race({str(size): _step(random_graph(size)) for size in sizes}, _ROWS, rounds)


def random_graph(nodes: int) -> multilabel.Graph:
    """Like the Gene Ontology: widest in the middle, with nearly two parents a node."""
    rng, widths = np.random.default_rng(0), np.hanning(_LEVELS + 2)[1:-1]
    ends = np.ceil(np.cumsum(widths) / widths.sum() * nodes).astype(int).clip(max=nodes)
    edges: list[tuple[int, int]] = []
    for start, middle, end in zip([0, *ends], ends, ends[1:], strict=False):
        children = np.arange(middle, end)
        others = children[rng.random(len(children)) < 0.8]
        edges += zip(rng.integers(start, middle, len(children)), children, strict=True)
        edges += zip(rng.integers(middle, size=len(others)), others, strict=True)
    return multilabel.Graph.from_edges(edges, nodes=range(nodes))


def _step(graph: multilabel.Graph) -> Work:
    """The heads, the losses, their gradients and the probabilities."""

    def loss(heads: Any, k: Any, targets: Any) -> Any:
        logits = multilabel.lex_heads(heads, k, graph, activation=jax.nn.relu)
        losses = multilabel.level_losses(logits, targets, graph)
        return losses.sum(), multilabel.probabilities(logits, graph)

    rng = np.random.default_rng(0)
    heads = multilabel.init_heads(jax.random.key(0), _WIDTH, graph)
    targets = graph.encode(rng.integers(len(graph.nodes), size=(_ROWS, 3)))
    arguments = jax.device_put((heads, rng.normal(size=(_ROWS, _WIDTH)).astype("f"), targets))
    step = jax.jit(jax.grad(loss, (0, 1), has_aux=True))
    return compile_work(step, arguments, lambda program: jax.block_until_ready(program(*arguments)))
