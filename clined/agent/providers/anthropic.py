"""Anthropic's Messages API, through its SDK.

The SDK authenticates, sends and classifies errors. The body goes in as bytes and the stream
comes out as bytes, because the SDK's typed layers walk the whole history on every turn.
"""

import dataclasses
import email.utils
import time

import anthropic
import httpx2

from clined.agent.extension import Context
from clined.agent.providers import OnDelta, Provider, Reply, Request
from clined.agent.providers.anthropic_request import RequestEncoder
from clined.agent.providers.anthropic_stream import ReplyBuilder
from clined.agent.providers.prices import priced
from clined.agent.providers.sse import data_batches
from clined.core.errors import ContextOverflowError, ModelError, TransientModelError
from clined.core.messages import Usage
from clined.core.providers import PROVIDERS
from clined.core.spec import RunSpec

_STALL_SECONDS = 300  # the SDK's own limit on a silent stream


class AnthropicProvider:
    def __init__(self, client: anthropic.Anthropic, spec: RunSpec) -> None:
        self._client = client
        self._spec = spec
        self._encoder = RequestEncoder(spec)

    def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        builder = ReplyBuilder(on_delta)
        try:
            response = self._client.post(
                "/v1/messages",
                content=self._encoder.encode(request),
                cast_to=httpx2.Response,
                stream=True,
            )
            try:
                for lines in data_batches(response.iter_bytes()):
                    builder.feed(lines)
            finally:
                response.close()
        except anthropic.APIStatusError as error:
            raise _classified(error) from None
        except (anthropic.APIConnectionError, httpx2.RequestError) as error:
            cause = error.__cause__ or error
            raise TransientModelError(
                f"Lost the connection to {self._client.base_url.host}: {cause}."
            ) from None
        reply = builder.reply()
        return dataclasses.replace(reply, usage=priced(reply.usage, "anthropic", self._spec.model))

    def close(self) -> None:
        self._client.close()


def _classified(error: anthropic.APIStatusError) -> ModelError:
    status, headers = error.status_code, error.response.headers
    detail = error.body.get("error") if isinstance(error.body, dict) else None
    said = str(detail.get("message") if isinstance(detail, dict) else error.message)[:1000]
    text = f"The provider answered {status}: {said.rstrip('.')}."
    if status == 401:
        return ModelError(f"{text} Check the key, and set another with `clined auth`.")
    if status == 413 or (status == 400 and "prompt is too long" in said):
        return ContextOverflowError(text)
    advice = headers.get("x-should-retry")
    if advice == "true" or (advice != "false" and (status in (408, 409, 429) or status >= 500)):
        return TransientModelError(text, _retry_after(headers.get("retry-after", "")))
    return ModelError(text)


def _retry_after(header: str) -> float | None:
    try:
        return float(header)
    except ValueError:
        date = email.utils.parsedate_tz(header)
        return email.utils.mktime_tz(date) - time.time() if date else None


def _client(key: str, url: str | None, headers: dict[str, str]) -> anthropic.Anthropic:
    return anthropic.Anthropic(
        api_key=key,
        base_url=(url or "https://api.anthropic.com").rstrip("/").removesuffix("/v1"),
        default_headers=headers,
        max_retries=0,  # retries are the loop's, where they are visible and survive a crash
        timeout=anthropic.Timeout(_STALL_SECONDS, connect=15),
        open_telemetry=False,
    )


def connect(context: Context) -> Provider:
    spec, secrets = context.spec, context.secrets
    return AnthropicProvider(_client(secrets.api_key or "", spec.base_url, secrets.headers), spec)


def warm_up() -> None:
    silent = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200)))
    with _client("none", None, {}) as client:
        client.with_options(http_client=silent).post(
            "/", content=b"{}", cast_to=httpx2.Response, stream=True
        )
    priced(Usage(1, 1), "anthropic", PROVIDERS["anthropic"].model or "")
