"""What the caller of `Taxonomy.read` said about the file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from lexjax._base import Option, OptionError, check_choice
from lexjax._taxonomy.paths import check_sep

Format = Literal["paths", "levels", "edges", "ids", "codes", "outline", "children", "json", "arff"]


@dataclass(frozen=True)
class Options:
    """None is left to work out."""

    format: Format | None
    sep: str | None
    delimiter: str | None
    header: bool | None
    columns: Sequence[str | int] | None
    code_lengths: Sequence[int] | None

    def __post_init__(self) -> None:
        check_sep(self.sep)
        check_choice("format", self.format, (*get_args(Format), None))
        check_choice("header", self.header, (True, False, None))  # pandas's 0 means True.
        columns = self.columns
        if columns is not None and (isinstance(columns, str | int) or not len(columns)):
            raise OptionError(Option("columns"), f" must list names or positions; got {columns!r}.")
