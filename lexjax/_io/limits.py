"""The largest tables that the commands accept."""

MAX_COLUMNS = 100_000
MAX_CELL = 1_000_000  # Bytes of UTF-8.
MAX_UNPACKED = 4 * 2**30  # Bytes of a workbook, which is a zip archive.
MAX_JSON_ARRAY = 500_000_000  # Characters. Unlike JSON Lines it is parsed at once.
# Of a table that is held whole. `predict` streams, and takes any number of rows.
MAX_ROWS = 20_000_000
MAX_CELLS = 500_000_000


def check_columns(columns: int) -> None:
    """Refuse a table with at least that many columns if they are too many."""
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"It has more than {MAX_COLUMNS:,} columns, which is the limit. Check its line ends, "
            "or pass a sparse matrix to LexClassifier in Python."
        )


def check_held(name: str, rows: int, columns: int) -> None:
    """Refuse to hold a table with at least that many rows if it is too large."""
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        limit = f"{MAX_ROWS:,} rows" if rows > MAX_ROWS else f"{MAX_CELLS:,} cells"
        raise ValueError(
            f"{name} has more than {limit}, which is the limit for this command. Use a sample."
        )
