"""Reads what people write by hand: names in any letter case, and faults by their line."""

import functools
import re
from collections.abc import Iterable
from typing import Any

from msgspec import ValidationError, inspect

_PATH = re.compile(r"`\$(.*)`$")
_UNKNOWN = re.compile(r"unknown field `(.+?)`")

_described = functools.cache(inspect.type_info)


def respelled(value: Any, shape: Any) -> Any:
    """`value` with each field's name and each fixed choice spelled as in `shape`.

    Keys that are the user's own, such as a model's id, stay as they are.
    """
    return _respelled(value, _described(shape)) if value else value


def _respelled(value: Any, kind: inspect.Type | None) -> Any:
    match kind, value:
        case inspect.StructType(fields=fields), dict():
            kinds = {field.encode_name: field.type for field in fields}
            return {k: _respelled(v, kinds.get(k)) for k, v in with_keys(value, kinds).items()}
        case inspect.DictType(key_type=keys, value_type=values), dict():
            choices = keys.values if isinstance(keys, inspect.LiteralType) else ()
            return {k: _respelled(v, values) for k, v in with_keys(value, choices).items()}
        case inspect.CollectionType(item_type=items), list():
            return [_respelled(item, items) for item in value]
        case inspect.UnionType(types=members), _:
            return functools.reduce(_respelled, members, value)
        case inspect.LiteralType(values=choices), str():
            return _among(value, choices)
    return value


def with_keys(table: dict[str, Any], names: Iterable[object]) -> dict[str, Any]:
    """A key whose right spelling is taken stays as it is, so that neither value is lost."""
    spelled: dict[str, Any] = {}
    for key, value in table.items():
        name = _among(key, names)
        spelled[key if name in table or name in spelled else name] = value
    return spelled


def _among(word: str, names: Iterable[object]) -> str:
    folded = str(word).lower()
    return next((str(name) for name in names if str(name).lower() == folded), word)


def line_of(error: ValidationError, text: str, *outer: str) -> int | None:
    """The line of the key at fault, which lies under the keys `outer`, if that can be told."""
    path = "".join(_PATH.findall(str(error))) + "".join(
        f".{name}" for name in _UNKNOWN.findall(str(error))
    )
    position = None
    for key in [*outer, *re.findall(r"\.([\w-]+)", path)]:
        pattern = rf"""(?:^|[{{,.\[])[ \t]*["']?{re.escape(key)}["']?[ \t]*(?=[:=.\]])"""
        found = list(re.compile(pattern, re.M | re.I).finditer(text, position or 0))
        if not found or (f"].{key}" in path and len(found) > 1):  # it does not say which entry
            return None
        position = found[0].end()
    return None if position is None else text.count("\n", 0, position) + 1
