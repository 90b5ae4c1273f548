"""Times so near the ends of the calendar that no sum or change of zone is safe with them."""

from datetime import datetime
from functools import cache
from typing import Any, get_args

import msgspec

from remediator.cluster.snapshot import limits


def check_times(value: Any) -> None:
    """Raises `msgspec.ValidationError` for one anywhere in a decoded object."""
    if isinstance(value, datetime):
        if value.year not in limits.YEARS:
            raise msgspec.ValidationError(f"the time {value.isoformat()} is out of range")
    elif isinstance(value, tuple | list):
        for each in value:
            check_times(each)
    else:
        for name in _fields_with_times(value.__class__):
            if part := getattr(value, name):
                check_times(part)


@cache
def _fields_with_times(kind: Any) -> list[str]:
    if not (isinstance(kind, type) and issubclass(kind, msgspec.Struct)):
        return []
    return [field.name for field in msgspec.structs.fields(kind) if _holds_times(field.type)]


def _holds_times(kind: Any) -> bool:
    if parts := get_args(kind):
        return any(map(_holds_times, parts))
    return kind is datetime or (isinstance(kind, type) and bool(_fields_with_times(kind)))
