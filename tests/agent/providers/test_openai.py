import json
import subprocess
import sys

import pytest

from clined.agent.providers import Request
from clined.agent.providers.catalog import Model
from clined.agent.providers.openai_request import RequestEncoder
from clined.agent.providers.openai_stream import ReplyBuilder
from clined.core.messages import Message, ToolResult, ToolUse
from clined.core.spec import RunSpec
from tests.support.model import say
from tests.support.talk import echo


def reply_from(*deltas, **last):
    builder = ReplyBuilder()
    for delta in deltas:
        builder.take(json.dumps({"choices": [{"delta": delta}]}).encode())
    builder.take(json.dumps({"choices": [{"finish_reason": "stop"}]} | last).encode())
    return builder.reply()


def sent(*messages):
    encoder = RequestEncoder(RunSpec(provider="openrouter", model="m"), Model(), "")
    return json.loads(encoder.encode(Request("", messages, ())))["messages"]


@pytest.mark.parametrize("provider", ["openai-native"])
def test_requests_fit_the_types_of_openais_sdk(talk):
    import pydantic
    from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    talk.store(**{"openai-native": {"maxTokens": 500}})
    talk.model.script = [echo("a"), say("done")]
    talk.run(thinking="xhigh")

    body = talk.model.bodies[-1]
    assert (
        pydantic.TypeAdapter(CompletionCreateParamsStreaming).validate_python(body).keys()
        == body.keys()
    )
    pydantic.TypeAdapter(list[ChatCompletionMessageParam]).validate_python(body["messages"])
    pydantic.TypeAdapter(list[ChatCompletionFunctionToolParam]).validate_python(body["tools"])
    assert (body["max_completion_tokens"], body["reasoning_effort"]) == (500, "xhigh")


@pytest.mark.parametrize("provider", ["openrouter"])
def test_openrouter_is_asked_in_its_own_words_to_reason_and_to_cache(talk):
    talk.run(thinking="low")

    [body] = talk.model.bodies
    assert (body["reasoning"], body["cache_control"]) == ({"effort": "low"}, {"type": "ephemeral"})


@pytest.mark.parametrize("provider", ["openai-compatible"])
def test_a_bare_address_gets_the_usual_path_and_no_key_gets_no_header(talk):
    talk.key = None
    talk.run(base_url=talk.model.url.removesuffix("/v1"))

    [(path, headers)] = talk.model.heads
    assert (path, headers["authorization"]) == ("/v1/chat/completions", None)


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_calls_that_share_an_index_stay_apart(index):
    parts = [{"id": n, "function": {"name": "f", "arguments": {"n": n}}} | index for n in "ab"]

    assert reply_from({"tool_calls": parts}).blocks[1:] == [ToolUse(n, "f", {"n": n}) for n in "ab"]


def test_calls_may_be_interleaved():
    pieces = [(0, "f", '{"a"'), (1, "g", ""), (0, None, ":1}")]
    deltas = [
        {"tool_calls": [{"index": i, "function": {"name": name, "arguments": text}}]}
        for i, name, text in pieces
    ]

    assert reply_from(*deltas).blocks[1:] == [ToolUse("", "f", {"a": 1}), ToolUse("", "g", {})]


def test_reasoning_details_go_back_whole_and_only_to_their_model():
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "xyz"}
    details = [text | {"text": "a"}, text | {"text": "b"}, text | {"signature": "s"}, sealed]
    blocks = tuple(
        reply_from(*({"reasoning_details": [d]} for d in details), {"content": "x"}).blocks
    )

    own, other = sent(*(Message("assistant", blocks, 0, "openrouter", m) for m in ("m", "other")))

    assert own["reasoning_details"] == [text | {"text": "ab", "signature": "s"}, sealed]
    assert other == {"role": "assistant", "content": "x"}


def test_a_long_id_is_shortened_alike_in_call_and_result():
    use, result = ToolUse("x" * 60, "f", {}), ToolResult("x" * 60, "f", "ok")

    call, answer = sent(Message("assistant", (use,)), Message("user", (result,)))

    assert call["tool_calls"][0]["id"] == answer["tool_call_id"]
    assert len(answer["tool_call_id"]) == 40


def test_the_cost_that_a_server_reports_is_taken():
    usage = {"prompt_tokens": 9, "cost": 0.25, "cost_details": {"upstream_inference_cost": 1}}

    assert Model().priced(reply_from(usage=usage).usage).cost == 0.25
    assert reply_from(usage=usage | {"is_byok": True}).usage.cost == 1.25


def test_it_loads_no_sdk():
    code = (
        "import sys; from clined.agent import assembly, providers;"
        "providers.load('ollama').warm_up(); print({'anthropic', 'openai'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
