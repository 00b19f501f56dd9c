"""The largest tree that lexjax accepts."""

MAX_NODES = 2_000_000
MAX_LOGITS = 10_000_000


def check_nodes(count: int) -> None:
    """Refuse a tree known to have at least `count` nodes if that is too many."""
    if count > MAX_NODES:
        raise ValueError(
            f"The tree has more than {MAX_NODES:,} nodes, which is the limit. "
            "Check that no level holds row ids, or drop the finest level."
        )


def check_logits(count: int) -> None:
    """Refuse a tree known to need at least `count` logits if that is too many."""
    if count > MAX_LOGITS:
        raise ValueError(
            f"The tree needs more than {MAX_LOGITS:,} logits in all, which is the limit. "
            "A shallow leaf takes one at every deeper level, so shorten the deepest branches."
        )
