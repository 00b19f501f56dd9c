"""Dates as spreadsheets write them: 31/12/2024, 12/31/24 9:30 PM, 31.12.2024, 31 Dec 2024."""

import contextlib
import datetime
import re

from lexjax._io.conventions import Readings

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME = r"(?:,? (?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d))? ?(?P<half>[ap]m)?)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_BOTH = ("day-first", "month-first")
_FORMS = [
    (choices, re.compile(form + _TIME, re.IGNORECASE))
    for choices, form in [
        (_BOTH[:1], rf"(?P<d>\d\d?)(?:/|-(?=\d+-\d{{4}}))(?P<m>\d\d?)[/-]{_YEAR}"),
        (_BOTH[1:], rf"(?P<m>\d\d?)(?:/|-(?=\d+-\d{{4}}))(?P<d>\d\d?)[/-]{_YEAR}"),
        (_BOTH, r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})"),
        (_BOTH, r"(?P<y>\d{4})/(?P<m>\d\d?)/(?P<d>\d\d?)"),
        (_BOTH, rf"(?P<d>\d\d?)[ -](?P<m>[a-z]{{3,9}})[ -]{_YEAR}"),
        (_BOTH, r"(?P<m>[a-z]{3,9}) (?P<d>\d\d?), (?P<y>\d{4})"),
    ]
]


def readings(cell: str) -> Readings:
    """The date as in 2024-12-31, with the day first and with the month first."""
    found: Readings = {}
    for choices, form in _FORMS:
        if match := form.fullmatch(cell):
            with contextlib.suppress(ValueError):
                found |= dict.fromkeys(choices, str(_moment(match)).removesuffix(" 00:00:00"))
    return found


def _moment(match: re.Match[str]) -> datetime.datetime:
    year, day, hour, minute, second = (int(match[part] or 0) for part in "ydHMS")
    if len(match["y"]) == 2:
        year += 1900 if year >= 69 else 2000  # As strptime does.
    month = int(match["m"]) if match["m"].isdigit() else _MONTHS.index(match["m"][:3].lower()) + 1
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    return datetime.datetime(year, month, day, hour, minute, second)
