"""Messages for a file that can be read in several ways."""

from lexjax._base import Option, OptionError

AS_EDGES, AS_JSON = Option("format", "edges"), Option("format", "json")
AS_LEVELS, AS_PATHS = Option("format", "levels"), Option("format", "paths")


def doubt(finding: str, advice: dict[str, Option]) -> OptionError:
    """What was found, and then "If so and so, pass this option." for each reading."""
    parts = (
        part for case, option in advice.items() for part in (f" If {case}, pass ", option, ".")
    )
    return OptionError(finding, *parts)
