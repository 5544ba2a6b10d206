"""Claude on Google Vertex AI. Anthropic's SDK finds the credentials and renews their token."""

from urllib.parse import quote

import anthropic
import httpx2
from anthropic._constants import ANTHROPIC_API_VERSION
from google.auth.exceptions import GoogleAuthError, TransportError

from clined.agent.extension import Context
from clined.agent.providers import Provider, Request
from clined.agent.providers import anthropic as messages_api
from clined.core.errors import ConfigError, ModelError, TransientModelError
from clined.host import settings

_PROJECT = ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_VERTEX_PROJECT", "GOOGLE_CLOUD_PROJECT")
_REGION = ("CLOUD_ML_REGION", "GOOGLE_VERTEX_LOCATION")


class VertexProvider(messages_api.AnthropicProvider):
    def send(self, request: Request) -> httpx2.Response:
        try:
            return super().send(request)
        except (GoogleAuthError, RuntimeError) as error:
            text = f"Cannot sign in to Google Cloud: {str(error).rstrip('.')}."
            if isinstance(error, TransportError) or getattr(error, "retryable", False):
                raise TransientModelError(text) from None
            raise ModelError(f"{text} Run `gcloud auth application-default login`.") from None


def connect(context: Context) -> Provider:
    def variable(names: tuple[str, ...]) -> str | None:
        return next(filter(None, map(context.environment.get, names)), None)

    spec = context.spec
    stored = settings.read_providers(context.paths).of(spec.provider)
    project = stored.gcp.project_id or variable(_PROJECT)
    region = stored.gcp.region or stored.region or variable(_REGION) or "global"
    if not project:
        cure = f"set {_PROJECT[0]}, or `gcp.projectId` in {context.paths.providers}"
        raise ConfigError(f"Vertex needs a Google Cloud project: {cure}")
    client = anthropic.AnthropicVertex(
        region=region,
        project_id=project,
        access_token=context.secrets.api_key,
        base_url=spec.base_url,
        **messages_api.client_options(context),
    )
    model = f"publishers/anthropic/models/{quote(spec.model, safe='@')}"
    path = f"/projects/{project}/locations/{region}/{model}:streamRawPredict"
    envelope = {"anthropic_version": ANTHROPIC_API_VERSION, "stream": True}
    return VertexProvider(context, client, path, envelope)


warm_up = messages_api.warm_up
