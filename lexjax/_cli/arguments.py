"""The commands and their flags. This loads nothing heavy, so that --help answers at once."""

import argparse
import codecs
import csv
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NoReturn

from lexjax import __version__

_KINDS = ("number", "date", "category", "text", "image")
_FORMATS = ("csv", "jsonl", "parquet", "xlsx", "arff", "fasttext")
_LAYOUTS = "paths", "levels", "edges", "ids", "codes", "outline", "children", "json", "obo", "skos"
_FILE = (
    "a CSV, TSV, Parquet, JSON Lines, xlsx, ARFF or fastText file; a folder of pictures or of "
    "Parquet files; - for a pipe"
)
_MARK_FLAGS = "--sep", "--label-sep", "--delimiter", "--taxonomy-sep", "--taxonomy-delimiter"
_KEPT = "\0"
_OUTPUT = "in the format of its extension (default: CSV on standard output)"
_REPORT = "also write the figures as an HTML page"
_MAX_ERROR = "stop early where unsure, so that this share of rows, such as 0.05, is wrong"
_MIN_PRECISION = "stop early where unsure, so that this share of answers, such as 0.95, is right"
_UNFAMILIAR = "skip rows unlike the training rows, and this share of ordinary ones, such as 0.05"
_UNLABELLED = "with several labels a row, a row without any has none (default), or is left out"
_SHORT_LABELS = (
    "below a label that ends at an inner node, the rest is unknown (default), or nothing"
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break with the next new flag.
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(**options, allow_abbrev=False, formatter_class=layout)

    def flags(self, title: str | None = None) -> Callable[..., None]:
        """A function that adds a flag under that title, from a usage such as "--top N"."""
        group = self.add_argument_group(title) if title else self

        def add(usage: str, help: str, **options: Any) -> None:
            names = usage.split()
            if not names[-1].startswith("-"):
                options["metavar"] = names.pop()
            group.add_argument(*names, help=help, **options)

        return add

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

    def command(name: str, summary: str, *examples: str) -> _Parser:
        epilog = _examples(*(f"{name} {example}" for example in examples))
        description = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=description, epilog=epilog)

    fit = command(
        "fit",
        "train a model on labelled rows",
        "train.csv --labels domain,intent -o model.safetensors",
        "products.xlsx --labels category --sep '>' -o model.safetensors",
        "articles.csv --multi-label --labels tags --label-sep ',' -o model.safetensors",
        "photos/ -o model.safetensors --report report.html",
    )
    calibrate = command(
        "calibrate",
        "base --max-error and the like on labelled rows such as the model will meet",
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
    check = command(
        "check",
        "list the rows whose label is probably wrong",
        "train.csv --labels domain,intent -o suspects.csv",
    )
    tree = command(
        "tree",
        "show the tree in a taxonomy file, a model, a table or a folder",
        "categories.txt",
        "train.csv --labels domain,intent",
    )
    update = command(
        "update",
        "teach a model new rows, classes and names, without its old rows",
        'model.safetensors new.csv --rename "bike > tyre=wheels > tyre" -o model.safetensors',
    )
    _fit(fit)
    _with_a_model(calibrate, predict, evaluate)
    _check(check)
    _update(update)
    _tree(tree)
    return main


def with_marks_kept(arguments: Iterable[str]) -> list[str]:
    """The arguments, with marks such as -- and -> hidden from argparse, which takes them itself."""
    kept: list[str] = []
    for argument in arguments:
        flag, equals, mark = argument.partition("=")
        if equals and flag in _MARK_FLAGS:
            kept += flag, _KEPT + mark
        else:
            is_mark = kept and kept[-1] in _MARK_FLAGS and not any(map(str.isalpha, argument))
            kept.append(_KEPT + argument if is_mark else argument)
    return kept


def _fit(command: _Parser) -> None:
    command.add_argument("file", metavar="FILE", help=_FILE)
    add = command.flags()
    add("-o --output MODEL", "the model file to write", required=True)
    add("--report FILE", _REPORT)
    _labels(add := command.flags("labels"))
    add("--multi-label", "a row may have several labels, on a tree or a graph", action="store_true")
    add("--unlabelled", _UNLABELLED, choices=["none", "unknown"])
    add("--short-labels", _SHORT_LABELS, choices=["unknown", "final"], default="unknown")
    _taxonomy(command, "the tree or the graph")
    _features(command)
    add = command.flags("training")
    add("--validation FILE", "rows to stop and calibrate on, instead of held-out ones")
    add("--group COLUMN", "hold out rows that share this column's value together")
    add("--weights COLUMN", "how much each row counts")
    add("--class-weight", "make all classes count alike, however many rows", choices=["balanced"])
    limit = "end after about this long, with the best model so far"
    add("--time-limit SECONDS", limit, type=_seconds)
    _training(add)
    _reading(command)


def _check(command: _Parser) -> None:
    command.add_argument("file", metavar="FILE", help=_FILE)
    command.flags()("-o --output FILE", _OUTPUT)
    _labels(add := command.flags("labels"))
    add("--short-labels", _SHORT_LABELS, choices=["unknown", "final"], default="unknown")
    _taxonomy(command, "the tree")
    _features(command)
    add = command.flags("training")
    add("--group COLUMN", "judge a row only by rows with another value in this column")
    _training(add)
    _reading(command)
    command.set_defaults(model=None, validation=None, weights=None)


def _with_a_model(calibrate: _Parser, predict: _Parser, evaluate: _Parser) -> None:
    calibrate.flags()("-o --output MODEL", "the model to write; may be the same", required=True)
    calibrate.flags()("--group COLUMN", "count rows that share this column's value as one trial")
    add = predict.flags()
    add("-o --output FILE", _OUTPUT)
    add(
        "--top N",
        "also give the N likeliest complete paths; with several labels, claim N nodes",
        type=_whole(1),
    )
    explain = "also give the words and values that spoke for each answer, and against it"
    add("--explain", explain, action="store_true", default=None)
    predict.set_defaults(labels=None)
    add = evaluate.flags()
    add("--json", "print every figure as JSON", action="store_true")
    add("--report FILE", _REPORT)
    for command in (predict, evaluate):
        add = command.flags("to hold doubtful answers back")
        add("--max-error SHARE", _MAX_ERROR, type=_share)
        add("--min-precision SHARE", _MIN_PRECISION, type=_share)
        add("--unfamiliar SHARE", _UNFAMILIAR, type=_share)
        add = command.flags("for a model of several labels a row, one of")
        add("--max-missed SHARE", "miss at most this share of a row's true nodes", type=_share)
        add("--max-wrong SHARE", "at most this share of a row's claims is wrong", type=_share)
        abstain = "on a tree, skip doubtful nodes, each at this share of the cost of a mistake"
        add("--abstain-cost SHARE", abstain, type=_share)
    for command in (calibrate, predict, evaluate):
        command.add_argument("model", metavar="MODEL", help="a file that `lexjax fit` wrote")
        command.add_argument("file", metavar="FILE", help=_FILE)
        add = command.flags("if it differs from training")
        if command is not predict:
            _labels(add)
            add("--unlabelled", _UNLABELLED, choices=["none", "unknown"])
        add("--features COLUMN,...", "the columns to use for the model's, in its order", **_NAMES)
        add("--encoder FOLDER", "a copy of the model's encoder", action="append")
        _reading(command)


def _update(command: _Parser) -> None:
    command.add_argument("model", metavar="MODEL", help="a file that `lexjax fit` wrote")
    command.add_argument("file", metavar="FILE", nargs="?", help=f"the new rows: {_FILE}")
    add = command.flags()
    add("-o --output MODEL", "the model to write; may be the same", required=True)
    add("--rename OLD=NEW", "rename, move or merge a node; may be repeated", action="append")
    new = "add new classes even if they look like slips for old ones"
    add("--new-classes", new, action="store_true")
    add("--ignore COLUMN,...", "columns to go on leaving out, though they now vary", **_NAMES)
    _labels(add := command.flags("if it differs from training"))
    add("--features COLUMN,...", "the columns to use for the model's, in its order", **_NAMES)
    add("--encoder FOLDER", "a copy of the model's encoder", action="append")
    _reading(command)


def _tree(command: _Parser) -> None:
    file = "a taxonomy, a model, a folder of pictures or, with --labels, a table"
    command.add_argument("file", metavar="FILE", help=file)
    _labels(add := command.flags())
    add("--short-labels", _SHORT_LABELS, choices=["unknown", "final"], default="unknown")
    add("--all", "list every node as a path, however large the tree", action="store_true")
    add("--json", "print the tree as JSON, which --taxonomy reads", action="store_true")
    _layout(add)
    _reading(command, features=False)


def _taxonomy(command: _Parser, holds: str) -> None:
    add = command.flags("a taxonomy file")
    add("--taxonomy FILE", f"{holds} (default: the one that the labels make)")
    _layout(add)
    add("--taxonomy-columns COLUMN,...", "its columns to use", **_NAMES)
    add("--taxonomy-sep MARK", "what separates the names in its paths", type=_mark)
    add("--taxonomy-delimiter MARK", "what separates its cells", type=_mark)
    add("--taxonomy-sheet NAME", "its sheet")
    add("--taxonomy-encoding NAME", "its encoding", type=_encoding)


def _layout(add: Callable[..., None]) -> None:
    add("--layout", "of a taxonomy file (default: told from its content)", choices=_LAYOUTS)
    add("--header", "whether a taxonomy file has one", action=argparse.BooleanOptionalAction)


def _labels(add: Callable[..., None]) -> None:
    labels = "a column for each level, coarsest first; or one column of paths"
    add("--labels COLUMN,...", labels, **_NAMES)
    add("--sep MARK", "what separates the names in a path, such as '>'", type=_mark)
    several = "what separates the labels in a cell, or none (default: told from the cells)"
    add("--label-sep MARK", several, type=_mark)
    codes = "split a column of codes: 2,3,4 makes 11 > 111 > 1111 of 1111"
    add("--code-lengths N,...", codes, type=_lengths)


def _features(command: _Parser) -> None:
    add = command.flags("features")
    add("--features COLUMN,...", "the columns to learn from (default: all others)", **_NAMES)
    add("--ignore COLUMN,...", "columns to leave out", **_NAMES)
    kinds = f"how to read columns: {', '.join(_KINDS)}"
    add("--kinds COLUMN=KIND,...", kinds, type=_kinds, action="extend")
    encoder = "a pretrained text or image encoder: a Hugging Face name or a folder"
    add("--encoder NAME", encoder, action="append")
    add("--image-size PIXELS", "the side that pictures are scaled to", type=_whole(1))


def _training(add: Callable[..., None]) -> None:
    add("--epochs N", "passes over the rows (default: to suit them)", type=_whole(1))
    add("--seed N", "of everything random (default: 0)", type=_whole(0), default=0)


def _reading(command: _Parser, *, features: bool = True) -> None:
    add = command.flags("if the file leaves it open")
    add("--format", "csv is any delimited text", choices=_FORMATS)
    add("--encoding NAME", "such as cp1251 or shift_jis", type=_encoding)
    add("--delimiter MARK", "what separates cells, such as ';' or tab", type=_mark)
    add("--sheet NAME", "the sheet of a workbook")
    columns = "the names of the columns, if there is no header"
    columns += "" if features else "; in a taxonomy file, those to use"
    add("--columns COLUMN,...", columns, **_NAMES)
    add("--no-quotes", "double quotes are ordinary characters", action="store_true")
    add("--pad-rows", "a short row lacks only empty cells at its end", action="store_true")
    if features:
        add("--image-root FOLDER", "where pictures may lie (default: in the table's folder)")
        add("--decimal", "the decimal mark", type=_decimal, choices=["point", "comma"])
        add("--dates", "how to read 01/02/2024", choices=["day-first", "month-first"])


def _examples(*lines: str) -> str:
    return "\n  lexjax ".join([f"example{'s' * (len(lines) > 1)}:", *lines])


def _names(text: str) -> list[str]:
    names = [
        name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row
    ]
    if not names or not all(names):
        raise ArgumentTypeError(f"{text!r} is not a list of columns such as domain,intent")
    return names


_NAMES: dict[str, Any] = {"type": _names, "action": "extend"}


def _kinds(text: str) -> list[tuple[str, str]]:
    pairs = [tuple(map(str.strip, name.rpartition("=")[::2])) for name in _names(text)]
    if not all(column and kind in _KINDS for column, kind in pairs):
        raise ArgumentTypeError(f"write it like zip=category, with one of {', '.join(_KINDS)}")
    return [(column, kind) for column, kind in pairs]


def _whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 2**32:
            raise ArgumentTypeError(f"{text!r} is not a whole number from {least} to 2**32")
        return int(text)

    return parse


def _lengths(text: str) -> list[int]:
    lengths = [int(part) if part.strip().isdecimal() else 0 for part in text.split(",")]
    if not all(shorter < longer for shorter, longer in pairwise([0, *lengths])):
        raise ArgumentTypeError(
            f"{text!r} is not the whole length of a code at each level, rising, such as 2,3,4"
        )
    return lengths


def _seconds(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and float(text) > 0):
        raise ArgumentTypeError(f"{text!r} is not a number of seconds above 0, such as 60")
    return float(text)


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise ArgumentTypeError(f"{text!r} is not a share between 0 and 1, such as 0.05 or 5%")
    return share


def _decimal(text: str) -> str:
    return {".": "point", ",": "comma"}.get(text, text)


def _mark(text: str) -> str:
    if not (text := text.removeprefix(_KEPT)):
        raise ArgumentTypeError("it is empty")
    return "\t" if text in ("tab", r"\t") else text


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise ArgumentTypeError(f"{text!r} is not an encoding such as utf-8") from None
    return codecs.lookup(text).name
