"""Reads what people write by hand: names in any letter case, and faults by their line."""

import copy
import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import ValidationError, convert, inspect

_PATH = re.compile(r" - at (?:`key` in )?`\$([^`]*)`$")
_STEP = re.compile(r"\.([\w-]+)|\[(\d+)\]|\[\.\.\.\]")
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


def line_of(error: ValidationError, value: Any, shape: Any, text: str, *outer: str) -> int | None:
    """The line of the key at fault, if that can be told. `value` lies under the keys `outer`."""
    position, unsure = None, False
    for key in [*outer, *_keys(error, value, shape), *_UNKNOWN.findall(str(error))]:
        if key:
            pattern = rf"""(?:^|[{{,.\[])[ \t]*(["']?){re.escape(key)}\1[ \t]*(?=[:=.\]])"""
            found = list(re.compile(pattern, re.M | re.I).finditer(text, position or 0))
            if not found or (unsure and len(found) > 1):
                return None
            position = found[0].end()
        unsure = not key  # the next key could be that of any item
    return None if position is None else text.count("\n", 0, position) + 1


def _keys(error: ValidationError, value: Any, shape: Any) -> Iterator[str | None]:
    """The keys on the way to a fault, with None for an item of a list.

    The error leaves out a key that is the user's own: it is the one that fails alike when alone.
    """
    part = value = copy.deepcopy(value)
    for key, index in _STEP.findall("".join(_PATH.findall(str(error)))):
        if not key and not index:
            for key, entry in list(part.items()):
                part.clear()
                part[key] = entry
                if _complaint(value, shape) == str(error):
                    break
            else:
                return
        yield None if index else key
        part = part[int(index) if index else key]


def _complaint(value: Any, shape: Any) -> str | None:
    try:
        convert(value, shape)
    except ValidationError as error:
        return str(error)
    return None
