"""A run's row in the layout of the paper's tables."""

from collections.abc import Iterable
from typing import Any

from experiments._networks.recipe import Recipe
from lexjax._core import format_table


def results_table(metrics: dict[str, Any], recipe: Recipe) -> str:
    """The run's figures, under the paper's if it has any."""
    settings, pairs = metrics["settings"], list(metrics["argmax"]["coherency"])
    levels = " / ".join(str(level + 1) for level in range(len(metrics["argmax"]["accuracy"])))
    rows = [["", f"accuracy {levels}", f"coherency {' / '.join(pairs)}", "epochs", "seconds"]]
    if paper := recipe.published:
        figures = [joined(paper.accuracy), joined(paper.coherency)]
        rows.append(["paper, on a GH200", *figures, str(recipe.epochs), f"{paper.seconds:.1f}"])
    for name in ("argmax", "decoded"):
        shares = metrics[name]["accuracy"], metrics[name]["coherency"].values()
        figures = [joined(100 * share for share in column) for column in shares]
        length = [str(settings["epochs"]), f"{metrics['train_seconds']:.1f}"]
        rows.append([f"this run, {name}", *figures, *length])
    scored = "validation" if "validate" in settings else "test"
    title = (
        f"{metrics['dataset']}, {metrics['model']}: {metrics['parameters']:,} parameters, "
        f"{settings['train_size']:,} training and {settings['test_size']:,} {scored} rows, "
        f"on {metrics['device']}"
    )
    return f"{title}\n{format_table(rows)}"


def joined(percentages: Iterable[float]) -> str:
    """A figure per level, as the paper prints them."""
    return " / ".join(f"{value:.2f}" for value in percentages)
