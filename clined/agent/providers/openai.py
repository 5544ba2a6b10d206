"""OpenAI's Chat Completions API, which many other servers speak too.

A call is one POST with a bearer token, so no SDK is loaded for it.
"""

import httpx2

from clined import __version__
from clined.agent.extension import Context
from clined.agent.providers import Provider, Request, catalog, http
from clined.agent.providers.openai_request import RequestEncoder
from clined.agent.providers.openai_stream import ReplyBuilder
from clined.core.providers import PROVIDERS
from clined.core.spec import RunSpec


class OpenAIProvider(http.HttpProvider):
    builder = ReplyBuilder

    def __init__(self, context: Context) -> None:
        spec, secrets = context.spec, context.secrets
        base = httpx2.URL(spec.base_url or PROVIDERS[spec.provider].url or "")
        url = base.copy_with(path=f"{base.path.rstrip('/') or '/v1'}/chat/completions")
        model = catalog.describe(context.paths, spec)
        super().__init__(spec, model, url)
        self._encoder = RequestEncoder(spec, model, url.host)
        self._client = http.client(spec)
        headers = self._client.headers
        headers.update({"content-type": "application/json", "user-agent": f"clined/{__version__}"})
        if secrets.api_key:
            headers["authorization"] = f"Bearer {secrets.api_key}"
        headers.update(secrets.headers)

    def send(self, request: Request) -> httpx2.Response:
        post = self._client.build_request("POST", self._url, content=self._encoder.encode(request))
        return self._client.send(post, stream=True)

    def close(self) -> None:
        self._client.close()


def connect(context: Context) -> Provider:
    return OpenAIProvider(context)


def warm_up() -> None:
    info = PROVIDERS["openai-native"]
    with http.rehearsal(RunSpec(provider="openai-native", model=info.model or "")) as silent:
        silent.post(info.url or "", content=b"{}")
