"""Anthropic's Messages API, through its SDK.

The SDK authenticates and sends. The body goes in as bytes and the stream comes out as bytes,
because the SDK's typed layers walk the whole history on every turn.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import anthropic
import httpx2

from clined.agent.extension import Context
from clined.agent.providers import OnDelta, Provider, Reply, Request, catalog, http
from clined.agent.providers.anthropic_request import RequestEncoder, parameters
from clined.agent.providers.anthropic_stream import ReplyBuilder
from clined.core.errors import ModelError, TransientModelError
from clined.core.messages import Json
from clined.core.providers import PROVIDERS
from clined.core.spec import RunSpec

Client = anthropic.Anthropic | anthropic.AnthropicBedrock | anthropic.AnthropicVertex

_STALE_THINKING = re.compile(r"invalid `?(signature|data)`? in `?(redacted_)?thinking", re.I)


class AnthropicProvider(http.HttpProvider):
    builder = ReplyBuilder

    def __init__(self, context: Context, client: Client, path: str, envelope: Json) -> None:
        """`path` and `envelope`, the body's first fields, are what differs between platforms."""
        spec = context.spec
        model = catalog.describe(context.paths, spec)
        super().__init__(spec, model, client.base_url)
        self._client = client
        self._path = path
        self._encoder = RequestEncoder(spec.provider, envelope | parameters(spec, model))

    def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        try:
            return super().complete(request, on_delta)
        except ModelError as error:
            if not _STALE_THINKING.search(str(error)):
                raise
        # A signature holds only while the system prompt, the tools and the account stay the same.
        self._encoder.drop_thinking(request.messages)
        return super().complete(request, on_delta)

    def send(self, request: Request) -> httpx2.Response:
        body = self._encoder.encode(request)
        try:
            return self._client.post(self._path, content=body, cast_to=httpx2.Response, stream=True)
        except anthropic.APIStatusError as error:
            return error.response

    @contextlib.contextmanager
    def plain_errors(self) -> Iterator[None]:
        try:
            yield
        except anthropic.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.RequestError):
                raise error.__cause__ from None
            raise TransientModelError(f"{error.message} ({error.__cause__})") from None

    def close(self) -> None:
        self._client.close()


def client_options(context: Context) -> dict[str, Any]:
    transport = http.client(context.spec)
    return {
        "http_client": transport,
        "timeout": transport.timeout,
        "default_headers": context.secrets.headers,
        "max_retries": 0,  # retries are the loop's, where they are visible and survive a crash
        "open_telemetry": False,
    }


def connect(context: Context) -> Provider:
    spec = context.spec
    url = (spec.base_url or PROVIDERS["anthropic"].url or "").rstrip("/").removesuffix("/v1")
    client = anthropic.Anthropic(
        api_key=context.secrets.api_key or "", base_url=url, **client_options(context)
    )
    return AnthropicProvider(context, client, "/v1/messages", {"model": spec.model, "stream": True})


def warm_up() -> None:
    silent = http.rehearsal(RunSpec(provider="anthropic", model=PROVIDERS["anthropic"].model or ""))
    with anthropic.Anthropic(api_key="none", http_client=silent, open_telemetry=False) as client:
        client.post("/", content=b"{}", cast_to=httpx2.Response, stream=True)
