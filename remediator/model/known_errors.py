"""Patterns of known errors, whose matches can be quoted with none of a tenant's own text."""

import re
from itertools import count

# The parts of a pattern that skip over any text: a path, an argument, perhaps a secret.
_WILDCARD = re.compile(r"((?<!\\)\.|\\[Sw]|\[\\w[.-]*\])(\{0,\d+\}|[*+])")
_GAP = "gap"
ELLIPSIS = "…"


def known_error(pattern: str, flags: int = 0) -> re.Pattern[str]:
    numbers = count()

    def marked(part: re.Match[str]) -> str:
        skips = part[0] if part[1] in (".", r"\S") else f"{part[0]}|{ELLIPSIS}"
        return f"(?P<{_GAP}{next(numbers)}>{skips})"

    return re.compile(_WILDCARD.sub(marked, pattern), flags)


def known_words(match: re.Match[str]) -> str:
    """The match, with an ellipsis for whatever a wildcard skipped. The pattern still matches it."""
    gaps = sorted(
        match.span(name) for name, text in match.groupdict().items() if text and _GAP in name
    )
    text, position = "", match.start()
    for start, end in gaps:
        text += match.string[position:start] + ELLIPSIS
        position = end
    return text + match.string[position : match.end()]
