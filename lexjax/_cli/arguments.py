"""The commands and their flags. This loads nothing heavy, so that --help answers at once."""

import argparse
import codecs
import csv
from collections.abc import Callable
from typing import Any, NoReturn

from lexjax import __version__

_KINDS = ("number", "date", "category", "text", "image")
_FILE = "a CSV, TSV, Parquet, JSON Lines, xlsx or ARFF file; a folder of pictures; - for a pipe"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break with the next new flag.
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(**options, allow_abbrev=False, formatter_class=layout)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See `{self.prog} --help`.\n")


def parser() -> argparse.ArgumentParser:
    """The parser of the whole command line."""
    main = _Parser(
        prog="lexjax",
        description="Classify rows, texts or pictures into a tree of labels.",
        epilog=_examples(
            "fit train.csv --labels domain,intent -o model.safetensors",
            "evaluate model.safetensors test.csv --report report.html",
            "predict model.safetensors new.csv --max-error 0.05 -o answers.csv",
        ),
    )
    main.add_argument("--version", action="version", version=f"lexjax {__version__}")
    commands = main.add_subparsers(dest="command", metavar="COMMAND", title="commands")

    def command(name: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        epilog = _examples(*(f"{name} {example}" for example in examples))
        description = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=description, epilog=epilog)

    _fit(
        command(
            "fit",
            "train a model on labelled rows",
            "train.csv --labels domain,intent -o model.safetensors",
            "products.xlsx --labels category --sep '>' -o model.safetensors",
            "photos/ -o model.safetensors --report report.html",
        )
    )
    calibrate = command(
        "calibrate",
        "base --max-error on labelled rows like those that the model will meet",
        "model.safetensors recent.csv -o calibrated.safetensors",
    )
    predict = command(
        "predict",
        "add the model's answer to each row",
        "model.safetensors new.csv --max-error 0.05 --top 3 -o answers.csv",
    )
    evaluate = command(
        "evaluate",
        "score a model on labelled rows",
        "model.safetensors test.csv --report report.html",
    )
    for each in (calibrate, predict, evaluate):
        each.add_argument("model", metavar="MODEL", help="a file that `lexjax fit` wrote")
        each.add_argument("file", metavar="FILE", help=_FILE)
    add = calibrate.add_argument
    add(
        "-o", "--output", required=True, metavar="MODEL", help="the model to write; may be the same"
    )
    add = predict.add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="in the format of its extension (default: CSV on standard output)",
    )
    add("--top", type=_whole(1), metavar="N", help="also give the N likeliest complete paths")
    evaluate.add_argument("--json", action="store_true", help="print every figure as JSON")
    predict.set_defaults(labels=None)
    _report(evaluate)
    for each in (predict, evaluate):
        each.add_argument(
            "--max-error",
            type=_share,
            metavar="SHARE",
            help="stop early where unsure, so that this share of rows, such as 0.05, is wrong",
        )
    for each in (calibrate, predict, evaluate):
        add = each.add_argument_group("if it differs from training").add_argument
        if each is not predict:
            _labels(add)
        add("--features", **_NAMES, help="the columns to use for the model's, in its order")
        add("--encoder", action="append", metavar="FOLDER", help="a copy of the model's encoder")
        _reading(each)
    _tree(
        command(
            "tree",
            "show the tree in a taxonomy file, a model, a table or a folder",
            "categories.txt",
            "train.csv --labels domain,intent",
        )
    )
    return main


def _fit(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help=_FILE)
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    _report(command)
    add = command.add_argument_group("labels").add_argument
    _labels(add)
    add("--taxonomy", metavar="FILE", help="the tree (default: the one that the labels make)")
    _short_labels(add)
    add = command.add_argument_group("features").add_argument
    add("--features", **_NAMES, help="the columns to learn from (default: all others)")
    add("--ignore", **_NAMES, help="columns to leave out")
    add(
        "--kinds",
        type=_kinds,
        action="extend",
        metavar="COLUMN=KIND,...",
        help=f"how to read columns: {', '.join(_KINDS)}",
    )
    add(
        "--encoder",
        action="append",
        metavar="NAME",
        help="a pretrained text or image encoder: a Hugging Face name or a folder",
    )
    add(
        "--image-size",
        type=_whole(1),
        metavar="PIXELS",
        help="the side that pictures are scaled to",
    )
    add = command.add_argument_group("training").add_argument
    add(
        "--validation",
        metavar="FILE",
        help="rows to stop and calibrate on, instead of held-out ones",
    )
    add("--group", metavar="COLUMN", help="hold out rows that share this column's value together")
    add("--weights", metavar="COLUMN", help="how much each row counts")
    add(
        "--epochs", type=_whole(1), metavar="N", help="passes over the rows (default: to suit them)"
    )
    add("--seed", type=_whole(0), default=0, metavar="N", help="of everything random (default: 0)")
    _reading(command)


def _tree(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "file",
        metavar="FILE",
        help="a taxonomy, a model, a folder of pictures or, with --labels, a table",
    )
    _labels(add)
    _short_labels(add)
    add("--all", action="store_true", help="list every node as a path, however large the tree")
    add("--json", action="store_true", help="print the tree as JSON, which --taxonomy reads")
    add(
        "--layout",
        choices=["paths", "levels", "edges", "ids", "json"],
        help="of a taxonomy file (default: told from its content)",
    )
    add("--header", action=argparse.BooleanOptionalAction, help="whether a taxonomy file has one")
    _reading(command, features=False)


def _labels(add: Callable[..., Any]) -> None:
    add(
        "--labels", **_NAMES, help="a column for each level, coarsest first; or one column of paths"
    )
    add("--sep", type=_mark, metavar="MARK", help="what separates the names in a path, such as '>'")


def _short_labels(add: Callable[..., Any]) -> None:
    add(
        "--short-labels",
        choices=["unknown", "final"],
        default="unknown",
        help="below a label that ends at an inner node, the rest is unknown (default), or nothing",
    )


def _report(command: argparse.ArgumentParser) -> None:
    command.add_argument("--report", metavar="FILE", help="also write the figures as an HTML page")


def _reading(command: argparse.ArgumentParser, *, features: bool = True) -> None:
    add = command.add_argument_group("if the file leaves it open").add_argument
    add(
        "--format",
        choices=["csv", "jsonl", "parquet", "xlsx", "arff"],
        help="csv is any delimited text",
    )
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1251 or shift_jis")
    add("--delimiter", type=_mark, metavar="MARK", help="what separates cells, such as ';' or tab")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    choose = "" if features else "; in a taxonomy file, those to use"
    add("--columns", **_NAMES, help=f"the names of the columns, if there is no header{choose}")
    add("--no-quotes", action="store_true", help="double quotes are ordinary characters")
    add("--pad-rows", action="store_true", help="a short row lacks only empty cells at its end")
    if features:
        marks = {".": "point", ",": "comma"}
        add(
            "--decimal",
            type=lambda text: marks.get(text, text),
            choices=list(marks.values()),
            help="the decimal mark",
        )
        add("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")


def _examples(*lines: str) -> str:
    return "\n  lexjax ".join([f"example{'s' * (len(lines) > 1)}:", *lines])


def _names(text: str) -> list[str]:
    names = [
        name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row
    ]
    if not names or not all(names):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of columns such as domain,intent")
    return names


_NAMES: dict[str, Any] = {"type": _names, "action": "extend", "metavar": "COLUMN,..."}


def _kinds(text: str) -> list[tuple[str, str]]:
    pairs = [tuple(map(str.strip, name.rpartition("=")[::2])) for name in _names(text)]
    if not all(column and kind in _KINDS for column, kind in pairs):
        raise argparse.ArgumentTypeError(
            f"write it like zip=category, with one of {', '.join(_KINDS)}"
        )
    return [(column, kind) for column, kind in pairs]


def _whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a whole number from {least} to 2**32"
            )
        return int(text)

    return parse


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a share between 0 and 1, such as 0.05 or 5%"
        )
    return share


def _mark(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return "\t" if text in ("tab", r"\t") else text


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an encoding such as utf-8") from None
    return codecs.lookup(text).name
