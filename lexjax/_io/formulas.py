"""Keeps a spreadsheet from running a cell of delimited text as a formula.

Such a cell is written behind an apostrophe. So is one that only looks as if it had been, so that
reading always undoes writing.
"""

import pyarrow as pa
import pyarrow.compute as pc

_NEGATIVE_NUMBER = r"^-[0-9.,]*[0-9]\.?([eE][+-]?[0-9]+)?%?$"


def guard(text: pa.Array) -> pa.Array:
    """The cells, with an apostrophe before those that start like a formula."""
    risky = pc.match_substring_regex(text, r"^'*\s*[=+\-@]")
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _NEGATIVE_NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unguard(text: pa.Array) -> pa.Array:
    """The cells as they were before `guard`."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, r"^'('*\s*[=+\-@])", r"\1")
