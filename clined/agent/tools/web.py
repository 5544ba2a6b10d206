"""The `fetch_web_content` tool."""

from typing import Annotated

from msgspec import Meta, Struct

from clined.agent.extension import Invocation, Outcome, Tool
from clined.agent.tools.answers import answer_each


class Page(Struct):
    url: str
    prompt: Annotated[str, Meta(description="What you are looking for.")] = ""


class Fetch(Struct):
    requests: Annotated[list[Page], Meta(min_length=1, max_length=5)]


def _fetch_web_content(call: Invocation, request: Fetch) -> Outcome:
    from clined.agent.tools.fetching import fetch

    private = call.context.spec.fetch_private
    return answer_each(request.requests, lambda p: p.url, lambda p: fetch(p.url, private=private))


FETCH_WEB_CONTENT = Tool.typed(
    "fetch_web_content",
    "Get web pages, or other text, by http or https. HTML comes as plain text with its links.",
    Fetch,
    _fetch_web_content,
    read_only=True,
    overlaps=True,
)
