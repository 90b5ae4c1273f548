"""Cut JSON that is too deep to decode. The API server takes 10,000 levels in any pod's metadata."""

import re

_DEEPEST = 64  # far below any field that we read
_TOKENS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')


def flattened(body: bytes) -> bytes:
    """With each object and array emptied from a certain depth on."""
    kept, start, depth = [], 0, 0
    for token in _TOKENS.finditer(body):
        if token[1]:
            depth += 1
            if depth == _DEEPEST:
                kept.append(body[start : token.end()])
                start = len(body)  # unless it closes
        elif token[2]:
            if depth == _DEEPEST:
                start = token.start()
            depth -= 1
    return b"".join([*kept, body[start:]])
