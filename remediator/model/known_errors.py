"""Patterns of known errors, whose matches can be quoted with none of a tenant's own text."""

import re
from itertools import count

# The parts of a pattern that skip over any text: a path, an argument, perhaps a secret.
_WILDCARD = re.compile(r"(?:(?<!\\)\.|\\S)(?:\{0,\d+\}|[*+])")
_GAP = "gap"


def known_error(pattern: str, flags: int = 0) -> re.Pattern[str]:
    numbers = count()
    marked = _WILDCARD.sub(lambda part: f"(?P<{_GAP}{next(numbers)}>{part[0]})", pattern)
    return re.compile(marked, flags)


def known_words(match: re.Match[str]) -> str:
    """The match, with an ellipsis for whatever a wildcard skipped. The pattern still matches it."""
    gaps = sorted(
        match.span(name) for name, text in match.groupdict().items() if text and _GAP in name
    )
    text, position = "", match.start()
    for start, end in gaps:
        text += match.string[position:start] + "…"
        position = end
    return text + match.string[position : match.end()]
