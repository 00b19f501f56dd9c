"""Numbers as people write them: 1.234,5 and 1 234.5, (12) and 12-, $3 and 4 kg."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from lexjax._io.conventions import Readings

# What R, NumPy, pandas, Weka, Excel and databases write for a missing number.
NO_NUMBER = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT",
             "None", "NULL", "null", r"\N", "?")  # fmt: skip
_MISSING = pa.array(NO_NUMBER, pa.large_string())
_CURRENCIES = "$€£¥₹₩₽"
_DRESSED = re.compile(
    rf"(?P<sign>[-+(]?) ?(?P<before>[{_CURRENCIES}]?) ?(?P<late>-?)"
    r"(?P<digits>[.,]?[0-9][0-9.,'’ ]*+(?:[eE][-+]?[0-9]{1,3})?)"
    rf"(?P<last>-?) ?(?P<after>[%{_CURRENCIES}]|[A-Za-zμ°][A-Za-z/23]{{0,4}})?(?P<close>\)?)"
)
_GROUPED = {
    choice: re.compile(
        # Groups of two are India's.
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?:([{group}'’ ])[0-9]{{3}}(?:\2[0-9]{{3}})*|(?:{indian})))"
        rf"(?:[{mark}]([0-9]*))?([eE][-+]?[0-9]+)?"
    )
    for choice, mark, group, indian in [
        ("point", ".", ",", "(?:,[0-9]{2})+,[0-9]{3}"),
        ("comma", ",", ".", "(?!)"),
    ]
}
_DOUBTFUL = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"


def plain(column: pa.Array) -> pa.Array | None:
    """Strings as numbers, if each is missing or is written as programs write them."""
    filled = pc.if_else(pc.is_in(column, _MISSING), None, column)
    try:
        return filled.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def points_in(column: pa.Array) -> tuple[bool, bool]:
    """Whether plain numbers have a point that can only be a decimal one, and any point at all."""
    for cells in (column[:100], column):
        pointed = cells.filter(pc.match_substring(cells, "."))
        if pc.all(pc.match_substring_regex(pointed, _DOUBTFUL)).as_py() is False:
            return True, True
    return False, len(pointed) > 0


def readings(cell: str, unit: str) -> Readings:
    """The number with a decimal "point" and a decimal "comma". It may carry `unit`."""
    match = _match(cell)
    if not match or (match["sign"] == "(") != bool(match["close"]):
        return {}
    found = _unit(match)
    # A spreadsheet shows a currency in a CSV file, and leaves it out of a workbook's values.
    if found not in ("", unit) and (unit or found not in _CURRENCIES):
        return {}
    minuses = sum(match[place] in ("-", "(") for place in ("sign", "late", "last"))
    numbers = {}
    for choice, pattern in _GROUPED.items():
        if minuses < 2 and (parts := pattern.fullmatch(match["digits"].rstrip())):
            whole, fraction = re.sub(r"\D", "", parts[1]), parts[3] and f".{parts[3]}"
            number = f"{'-' * minuses}{whole}{fraction or ''}{parts[4] or ''}"
            numbers[choice] = str(Decimal(number).scaleb(-2)) if found == "%" else number
    return numbers


def shared_unit(cells: Iterable[str]) -> str:
    """The unit that most numbers carry, if none carries another."""
    units = [_unit(match) for match in map(_match, cells) if match]
    named = set(units) - {""}
    return named.pop() if len(named) == 1 and 2 * units.count("") < len(units) else ""


def _match(cell: str) -> re.Match[str] | None:
    if len(cell) > 100:
        return None
    return _DRESSED.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-"))


def _unit(match: re.Match[str]) -> str:
    return match["before"] + (match["after"] or "")
