"""Blank what looks like a credential in text that is quoted from the GPU stack or the API.

No pattern knows every secret, so a tenant's text is never quoted: see `known_errors`.
"""

import re

_BLANK = "[redacted]"
_NAME = r"(?:password|passwd|secret|token|(?:api|access)[_-]?key|credential|signature|\bsig\b)"
# The first group stays.
_PATTERNS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://)[^\s/@:]{0,256}:[^\s/]{1,512}(?=@)",
        r"(\bbearer |authorization\W{1,4}basic )[\w.~+/=-]{8,}",
        # A name, then the value as a flag, a variable, YAML, JSON or Python would give it.
        rf"({_NAME}[\w-]{{0,32}}(?:\\?[\"'])?(?:=|: ?)(?:\\?[\"'])?)[^\s\"'&\\]+",
        rf"((?<![\w-])--?[\w-]{{0,32}}{_NAME}[\w-]{{0,32}} (?:\\?[\"'])?)[^\s\"'\\-][^\s\"'\\]*",
        r"()(?<![\w-])(?:eyJ[\w-]{8,}\.[\w.-]+|(?:nvapi-|hf_|gh[pousr]_|xox[abps]-)[\w-]{20,})",
    )
)


def without_credentials(text: str) -> str:
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\1{_BLANK}", text)
    return text
