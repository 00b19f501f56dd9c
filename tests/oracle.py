"""The method in NumPy and float64, with a dense projector per row and no automatic derivatives."""

import jax
import numpy as np
from scipy.special import erf, softmax

ACTIVATIONS = {
    "relu": jax.nn.relu,
    "tanh": jax.numpy.tanh,
    "gelu": lambda k: jax.nn.gelu(k, approximate=False),
    "none": None,
}


def value_and_slope(name, k):
    if name == "relu":
        return np.maximum(k, 0), (k > 0).astype(float)
    if name == "tanh":
        return np.tanh(k), 1 / np.cosh(k) ** 2
    if name == "gelu":
        below = (1 + erf(k / np.sqrt(2))) / 2
        return k * below, below + k * np.exp(-k * k / 2) / np.sqrt(2 * np.pi)
    return k, np.ones_like(k)


def unit_rows(rows):
    lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(lengths == 0, 1, lengths)


def projector(rows, rcond=1e-5):
    return np.eye(rows.shape[1]) - np.linalg.pinv(rows, rcond=rcond) @ rows


class Oracle:
    """Logits, losses and gradients of the mean losses, for fully labelled rows."""

    def __init__(self, heads, k, y, tax, activation, advantage=True):
        self.kernels = [np.asarray(head["kernel"], float) for head in heads]
        z, self.slopes = value_and_slope(activation, np.asarray(k, float))
        self.logits, self.losses, self.at_heads, self.plain = [], [], [], []
        for level, (head, kernel) in enumerate(zip(heads, self.kernels, strict=True)):
            logits = z @ kernel + np.asarray(head["bias"], float)
            if advantage and level:
                above = [tax.levels[level - 1].index(path[:level]) for path in tax.levels[level]]
                logits = logits + self.logits[-1][:, above]
            p, truth = softmax(logits, axis=1), np.eye(logits.shape[1])[y[:, level]]
            others = p * (1 - truth)  # Not p − 1, which loses a confident row.
            error = (others - truth * others.sum(axis=1, keepdims=True)) / len(z)
            self.logits.append(logits)
            self.losses.append(-np.log(np.sum(p * truth, axis=1)).mean())
            self.at_heads.append({"kernel": z.T @ error, "bias": error.sum(axis=0)})
            self.plain.append(error @ kernel.T * self.slopes)

    def protected(self, level, protect):
        """Each row's matrix A."""
        if protect == "loss":
            return unit_rows(np.stack(self.plain[:level], axis=1))
        columns = unit_rows(np.concatenate(self.kernels[:level], axis=1).T)
        return columns[None] * self.slopes[:, None]

    def at_k(self, level, protect):
        if protect is None or level == 0:
            return self.plain[level]
        pairs = zip(self.protected(level, protect), self.plain[level], strict=True)
        return np.stack([projector(rows) @ gradient for rows, gradient in pairs])
