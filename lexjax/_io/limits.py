"""The largest tables that the commands accept."""

from lexjax._base import check_limit

MAX_COLUMNS = 100_000
MAX_CELL = 1_000_000  # Bytes of UTF-8.
MAX_ROW = 10_000_000  # Characters. A stream is read this far ahead to find a closing quote.
MAX_UNPACKED = 4 * 2**30  # Bytes of a workbook, which is a zip archive.
MAX_JSON_ARRAY = 500_000_000  # Characters. Unlike JSON Lines it is parsed at once.
# Of a table that is held whole. `predict` streams, and takes any number of rows.
MAX_ROWS = 20_000_000
MAX_CELLS = 500_000_000


def check_columns(columns: int) -> None:
    """Refuse a table with at least that many columns if they are too many."""
    fix = "Check its line ends, or pass a sparse matrix to LexClassifier in Python."
    check_limit(columns, MAX_COLUMNS, "It has", "columns", fix)


def check_row(line: int, characters: int) -> None:
    """Refuse a row of text that is too long."""
    if characters > MAX_ROW:  # Most rows should not pay for the message.
        fix = "Check its quotes and line ends."
        check_limit(characters, MAX_ROW, f"Line {line} starts a row of", "characters", fix)


def check_held(name: str, rows: int, columns: int) -> None:
    """Refuse to hold a table with at least that many rows if it is too large."""
    check_limit(rows, MAX_ROWS, f"{name} has", "rows for this command", "Use a sample.")
    check_limit(rows * columns, MAX_CELLS, f"{name} has", "cells for this command", "Use a sample.")
