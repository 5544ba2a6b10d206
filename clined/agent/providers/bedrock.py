"""Claude on Amazon Bedrock. Anthropic's SDK finds the credentials and signs the request."""

import base64
from collections.abc import Iterable, Iterator
from urllib.parse import quote

import anthropic
import httpx2
import msgspec
from anthropic._constants import ANTHROPIC_API_VERSION
from botocore.eventstream import EventStreamBuffer, ParserError
from botocore.exceptions import BotoCoreError, ClientError

from clined.agent.extension import Context
from clined.agent.providers import Provider, Request, http
from clined.agent.providers import anthropic as messages_api
from clined.core.errors import ConfigError, ModelError, TransientModelError
from clined.core.messages import Json
from clined.host import settings


class BedrockProvider(messages_api.AnthropicProvider):
    def send(self, request: Request) -> httpx2.Response:
        try:
            return super().send(request)
        except (BotoCoreError, ClientError, RuntimeError) as error:
            cure = "Set AWS_PROFILE, or store a Bedrock key with `clined auth bedrock -k KEY`."
            raise ModelError(f"Cannot sign in to AWS: {error}. {cure}") from None

    def events(self, chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
        """Bedrock wraps each of the Messages API's events in a binary frame."""
        frames = EventStreamBuffer()
        for chunk in chunks:
            frames.add_data(chunk)
            try:
                events = [_unwrapped(frame.headers, frame.payload) for frame in frames]
            except (ParserError, ValueError, KeyError) as error:
                raise TransientModelError(f"Bedrock sent a malformed frame ({error!r}).") from None
            yield events


def _unwrapped(headers: Json, payload: bytes) -> bytes:
    if headers[":message-type"] == "event":
        return base64.b64decode(http.decode(payload)["bytes"])
    kind = headers.get(":exception-type") or headers.get(":error-code")
    report = http.decode(payload) if payload else {"message": headers.get(":error-message")}
    return msgspec.json.encode({"type": "error", "error": report | {"type": kind}})


def connect(context: Context) -> Provider:
    spec, key = context.spec, context.secrets.api_key
    stored = settings.read_providers(context.paths).of(spec.provider)
    aws = stored.aws
    context.masker.add(filter(None, (aws.secret_key, aws.session_token)))
    login: Json = {"api_key": key}
    if aws.profile and aws.authentication in (None, "profile") and not key:
        login = {"aws_profile": aws.profile}
    elif aws.access_key and not key:
        login = {"aws_access_key": aws.access_key, "aws_secret_key": aws.secret_key}
        login["aws_session_token"] = aws.session_token
    try:
        client = anthropic.AnthropicBedrock(
            aws_region=aws.region or stored.region,
            base_url=spec.base_url or aws.endpoint,
            **login | messages_api.client_options(context),
        )
    except (ValueError, BotoCoreError) as error:
        cure = f"set AWS_REGION, or `aws.region` in {context.paths.providers}"
        problem = str(error).partition(". ")[0]
        raise ConfigError(f"cannot set up Bedrock ({problem}): {cure}") from None
    path = f"/model/{quote(spec.model, safe=':')}/invoke-with-response-stream"
    return BedrockProvider(context, client, path, {"anthropic_version": ANTHROPIC_API_VERSION})


def warm_up() -> None:
    import boto3  # noqa: F401

    messages_api.warm_up()
