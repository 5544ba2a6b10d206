"""MCP tools and results, in shapes that every provider accepts.

One name, schema or image that a provider refuses would fail every request of the session.
"""

import base64
import io
import re
import zlib
from typing import TYPE_CHECKING, TypeVar

from clined.agent.extension import Outcome
from clined.agent.tools.read import MAX_IMAGES
from clined.core.errors import ToolError
from clined.core.messages import Image, Json

if TYPE_CHECKING:
    import mcp_types as types

T = TypeVar("T")

MAX_NAME_CHARS = 64
_COMBINATORS = ("oneOf", "anyOf", "allOf")


def legal(name: str, extra: str = "") -> str:
    """`name` if providers allow it, else one that they allow and that is its alone."""
    safe = re.sub(rf"[^A-Za-z0-9_{extra}-]", "_", name)
    if safe == name and 0 < len(name) <= MAX_NAME_CHARS:
        return name
    return f"{safe[: MAX_NAME_CHARS - 9]}_{zlib.crc32(name.encode()):08x}"


def schema(given: Json) -> tuple[Json, dict[str, str]]:
    """A plain object schema, and the server's name for each of its properties.

    Providers refuse a choice of schemas at the top, so the choices' properties are pooled. The
    server still checks the input.
    """
    choices = [choice for key in _COMBINATORS for choice in _of_type(given.get(key), list)]
    properties: Json = {}
    for part in (*choices, given):
        properties |= _of_type(_of_type(part, dict).get("properties"), dict)
    names = {name: legal(name, ".") for name in properties}
    plain = {key: value for key, value in given.items() if key not in _COMBINATORS} | {
        "type": "object",
        "properties": {names[name]: value for name, value in properties.items()},
        "required": [names.get(name, name) for name in _of_type(given.get("required"), list)],
    }
    return plain, {offered: name for name, offered in names.items()}


def _of_type(value: object, kind: type[T]) -> T:
    return value if isinstance(value, kind) else kind()


def outcome(result: "types.CallToolResult") -> Outcome:
    texts: list[str] = []
    images: list[Image] = []
    for block in result.content:
        if block.type == "text":
            texts.append(block.text)
        elif block.type == "image" and len(images) < MAX_IMAGES and (image := _image(block.data)):
            images.append(image)
        elif block.type == "resource":
            body = getattr(block.resource, "text", "(binary content, left out)")
            texts.append(f"{block.resource.uri}:\n{body}")
        elif block.type == "resource_link":
            texts.append(f"{block.name}: {block.uri}")
        else:
            texts.append(f"({block.mime_type} that the model cannot take, left out)")
    text = "\n".join(texts)
    if result.is_error:
        return Outcome(error=text or "The tool failed, and did not say why.")
    return Outcome(text or result.structured_content, images=tuple(images))


def _image(data: str) -> Image | None:
    from clined.agent.tools.images import read_image

    try:
        return read_image(io.BytesIO(base64.b64decode(data)))[0]
    except (ToolError, ValueError):
        return None
