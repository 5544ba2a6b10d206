"""An editor's prompt as clined's, and a tool call as an editor shows it."""

import os
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from clined.core.errors import InvalidInputError
from clined.core.messages import Json
from clined.sdk.describe import call_summary
from clined.sdk.text import one_line, visible

_KINDS = {
    "read_files": "read",
    "search_codebase": "search",
    "run_commands": "execute",
    "editor": "edit",
    "apply_patch": "edit",
    "fetch_web_content": "fetch",
}
_TITLE = 200


def prompt_of(blocks: Sequence[object]) -> tuple[str, list[str]]:
    """The text, and the images as data: URLs."""
    words, files, images = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ImageContentBlock():
                images.append(f"data:{block.mime_type};base64,{block.data}")
            case schema.ResourceContentBlock():
                words.append(_place(block.uri))
            case schema.EmbeddedResourceContentBlock(
                resource=schema.TextResourceContents() as file
            ):
                words.append(_place(file.uri))
                files.append(f"{_place(file.uri)}:\n{fenced(file.text)}")
            case schema.EmbeddedResourceContentBlock(
                resource=schema.BlobResourceContents(mime_type=str(kind)) as blob
            ) if kind.startswith("image/"):
                images.append(f"data:{kind};base64,{blob.blob}")
            case _:
                raise InvalidInputError("a prompt can hold only text, images and text files")
    return "\n\n".join([" ".join(words), *files]), images


def _place(uri: str) -> str:
    if not uri.startswith("file://"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def fenced(text: str, language: str = "") -> str:
    """Markdown that shows `text` as it is, whatever it holds."""
    fence = "`" * (max(map(len, re.findall("``+", text)), default=2) + 1)
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"


def verbatim(text: str, language: str = "") -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(
        content=schema.TextContentBlock(text=fenced(text, language))
    )


def call_fields(name: str, input: Json, cwd: str) -> dict[str, Any]:
    """The fields of a tool call that its input decides. The model may have given it any shape."""
    files = input.get("files") if name == "read_files" else [input] * (name == "editor")
    named = [f.get("path") for f in files if isinstance(f, dict)] if isinstance(files, list) else []
    paths = [os.path.normpath(os.path.join(cwd, path)) for path in named if isinstance(path, str)]
    content: list[object] = []
    match name, input, input.get("old_text"):
        case "editor", {"new_text": str(new)}, (str() | None) as old if paths:
            old = old or ("" if input.get("insert_line") else None)  # none means a new file
            content = [schema.FileEditToolCallContent(path=paths[0], old_text=old, new_text=new)]
        case "apply_patch", {"input": str(patch)}, _:
            content = [verbatim(visible(patch), "diff")]
    summary = "apply a patch" if name == "apply_patch" else call_summary(name, input)
    return {
        "title": one_line(visible(summary), _TITLE),
        "kind": _KINDS.get(name, "other"),
        "raw_input": input,
        "locations": [schema.ToolCallLocation(path=path) for path in paths],
        "content": content,
    }
