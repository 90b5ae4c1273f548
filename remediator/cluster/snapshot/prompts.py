"""A shell's lines, which come along when output is copied from a terminal.

Prompts are too many to list. They are known by where they stand, and by not being JSON or YAML.
"""

import re

_DATA = (
    rb"[ \t]+\S+:\s|[ \t]*(?:"
    rb"""["'`\]},]"""
    rb"""|\{[ \t\r]*(?:["}]|$|\w+: )"""
    rb"""|\[[ \t\r]*(?:["{\[\]]|$)"""
    rb"|-(?:--|\s)"
    rb"|[a-z][\w./-]*:(?:\s|\xc2\xa0|$))"
)
# A line that is indented by two or more may go on with the text of the line before it.
_OTHER_LINES = re.compile(rb"^(?= ?\S)(?:(?!" + _DATA + rb").*(?:\n|\Z)){1,200}", re.M)
_PROMPT_SIGN = re.compile(rb"[$#%>~\x80-\xff]|kubectl ")
_DOCUMENT_START = re.compile(rb"\s*(?:[{\[]|---)|(?:apiVersion|kind|items|metadata):|\Z")
_JSON_END = re.compile(rb"\}(?:\s*\])?")


def without_prompts(data: bytes) -> bytes:
    """Above, between and below documents. The other lines keep their numbers."""

    def blanked(lines: re.Match[bytes]) -> bytes:
        if _DOCUMENT_START.match(data, lines.end()) and _PROMPT_SIGN.search(lines[0]):
            return b"\n" * lines[0].count(b"\n")
        return lines[0]

    return _OTHER_LINES.sub(blanked, data)


def without_last_prompt(json: bytes) -> bytes:
    """After a file that ends without a newline, the prompt is on its last line."""
    end = _JSON_END.match(json, max(0, json.rfind(b"}")))
    if end and not without_prompts(json[end.end() :].lstrip()).strip():
        return json[: end.end()]
    return json
