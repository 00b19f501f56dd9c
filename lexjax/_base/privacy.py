"""What keeps a model file from giving up one of its rows."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

FEWEST_ROWS = 5  # Behind any word, value or statistic that is stored. Repeats count once.


def blurred(means: NDArray[Any], errors: NDArray[Any]) -> NDArray[np.float32]:
    """Means, with noise of the size of their standard `errors`.

    Two exact means that differ in one row would give that row. The seed comes from the exact
    means, so the noise is the same in every fit, and a reader of the file cannot draw it again.
    """
    rng = np.random.default_rng(zlib.crc32(means.tobytes()))
    return (means + errors * rng.standard_normal(means.shape, np.float32)).astype(np.float32)
