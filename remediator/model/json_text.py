"""JSON that is safe to show."""

import json

import msgspec


def json_text(value: object, indent: int | None = None) -> str:
    """In ASCII, so that no control or invisible character reaches a terminal unescaped."""
    return json.dumps(msgspec.to_builtins(value), indent=indent)
