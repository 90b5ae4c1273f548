"""Cut text into JSON documents, which are not decoded yet."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from remediator.cluster.snapshot.limits import Unusable
from remediator.cluster.snapshot.prompts import without_last_prompt, without_prompts

GET_COMMAND = "kubectl get nodes,pods,daemonsets,events -A -o json > snapshot.json"

_JSON = re.compile(rb"\s*[{\[]")
_YAML_OBJECT = re.compile(rb"\s*apiVersion:")
_DESCRIBED = re.compile(rb"^Name: {2,}\S+\s+(?:Namespace|Roles|Selector|Labels|Priority): ", re.M)
_TABLE = re.compile(rb"^(?:NAMESPACE {2,})?(?:NAME|LAST SEEN) {2,}[A-Z]{3,}", re.M)
_HEAD_BYTES = 4096
_raw_documents = msgspec.json.Decoder(msgspec.Raw)


def documents(data: bytes) -> Iterable[msgspec.Raw]:
    if _JSON.match(data):
        with suppress(Unusable):  # most files need no search for prompts
            return _json_documents(data)
    head = data[:_HEAD_BYTES]
    if b"\0" in head:
        raise Unusable("not text: it has NUL bytes")
    data = without_prompts(data)
    if _JSON.match(data):
        return _json_documents(without_last_prompt(data))
    if not _YAML_OBJECT.match(data):
        _refuse_text_for_people(head)
    return _yaml_documents(data) if data and not data.isspace() else ()


def _refuse_text_for_people(head: bytes) -> None:
    if _DESCRIBED.search(head):
        raise Unusable(f"this is the text of `kubectl describe`; save objects: {GET_COMMAND}")
    if _TABLE.search(head):
        raise Unusable(f"this is a table from `kubectl get`; save objects: {GET_COMMAND}")


def _json_documents(data: bytes) -> list[msgspec.Raw]:
    try:
        # Despite its name, this takes documents of many lines too.
        return _raw_documents.decode_lines(data)
    except msgspec.DecodeError as error:
        if "truncated" in str(error):
            raise Unusable("the JSON is cut off before its end") from None
        problem = str(error).removeprefix("JSON is malformed: ")
        if found := re.fullmatch(r"(.*) \(byte (\d+)\)", problem):
            line = data.count(b"\n", 0, int(found[2])) + 1
            raise Unusable(f"line {line}: not valid JSON: {found[1]}") from None
        raise Unusable(f"not valid JSON: {problem}") from None


def _yaml_documents(data: bytes) -> Iterator[msgspec.Raw]:
    # Imported late: most snapshots are JSON.
    from remediator.cluster.snapshot.yaml_data import yaml_documents

    return map(_as_json, yaml_documents(data.decode(errors="replace"), _as_json))


def _as_json(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value))
