"""Every client here has credentials of its own, so none goes looking for the machine's."""

import sys

import anthropic
import pytest

from clined.agent import providers
from clined.core.errors import ConfigError
from tests.support import platforms
from tests.support.model import KEY, Failure, say

bedrock = pytest.mark.parametrize("provider", ["bedrock"])
vertex = pytest.mark.parametrize("provider", ["vertex"])


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("bedrock", "arn:aws:bedrock:eu-west-1:1:application-inference-profile/abc"),
        ("vertex", "claude-sonnet-4-5@20250929"),
    ],
)
def test_the_request_goes_where_the_sdk_sends_its_own(talk, provider, model):
    if provider == "bedrock":
        sdk = anthropic.AnthropicBedrock(
            aws_region="eu-west-1", api_key=KEY, base_url=talk.model.url
        )
    else:
        place = {"region": "global", "project_id": "mine", "base_url": talk.model.url}
        sdk = anthropic.AnthropicVertex(access_token=KEY, **place)
    messages = [{"role": "user", "content": [{"type": "text", "text": "go"}]}]
    with sdk:
        events = list(
            sdk.messages.create(model=model, max_tokens=9, messages=messages, stream=True)
        )

    assert talk.run(model=model).text == "done"
    assert events[-1].type == "message_stop"
    theirs, ours = ((path, headers["authorization"]) for path, headers in talk.model.heads)
    assert ours == theirs


@bedrock
def test_stored_aws_keys_sign_the_request_and_are_masked(talk):
    aws = {"accessKey": "AKIAFAKE", "secretKey": "fake-secret", "sessionToken": "fake-session"}
    talk.store(bedrock={"aws": aws | {"region": "eu-west-1"}})
    talk.key = None
    talk.model.first = [Failure(403, "the token fake-session has expired")]

    assert talk.run().text == "The provider answered 403: the token [masked] has expired."
    signature = talk.model.heads[0][1]["authorization"]
    assert "Credential=AKIAFAKE/" in signature and "/eu-west-1/bedrock/" in signature


@bedrock
@pytest.mark.parametrize(
    ("kind", "reason"), [("throttlingException", "completed"), ("validationException", "error")]
)
def test_an_exception_in_bedrocks_stream_is_sorted(talk, monkeypatch, kind, reason):
    frames = [platforms.frame({"message": "no"}, message_type="exception", exception_type=kind)]
    usual = platforms.frame
    monkeypatch.setattr(
        platforms, "frame", lambda *a, **k: frames.pop() if frames else usual(*a, **k)
    )
    talk.model.script = [say("done")]

    assert talk.run().reason == reason
    assert "The provider reported an error: no." in str(talk.journal.events)


@vertex
def test_vertex_without_a_project_names_the_cure(talk):
    talk.store()

    with pytest.raises(ConfigError, match="ANTHROPIC_VERTEX_PROJECT_ID"):
        talk.run()


def test_a_missing_extra_names_the_cure(monkeypatch):
    monkeypatch.delitem(sys.modules, "clined.agent.providers.bedrock", raising=False)
    monkeypatch.setitem(sys.modules, "botocore.eventstream", None)

    with pytest.raises(ConfigError, match=r"clined\[bedrock\]"):
        providers.load("bedrock")
