import json

import pytest

from clined.agent.providers.anthropic_request import parameters
from clined.agent.providers.catalog import Model
from clined.core.spec import RunSpec
from tests.support.model import Failure, Reply, say
from tests.support.talk import echo

ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.fixture
def provider():
    return "anthropic"


@pytest.mark.parametrize(
    ("model", "asked", "max_tokens", "thinking", "effort"),
    [
        ("claude-3-haiku-20240307", None, 4096, None, None),
        ("claude-3-5-haiku-latest", None, 8192, None, None),
        (
            "claude-opus-4-20250514",
            "xhigh",
            32_000,
            {"type": "enabled", "budget_tokens": 24_000},
            None,
        ),
        (
            "claude-haiku-4-5@20251001",
            "low",
            64_000,
            {"type": "enabled", "budget_tokens": 2048},
            None,
        ),
        ("us.anthropic.claude-opus-4-6-v1", "xhigh", 64_000, ADAPTIVE, "max"),
        ("claude-opus-4-8", None, 64_000, None, None),
        ("claude-sonnet-5-6", None, 64_000, ADAPTIVE, None),
        ("claude-sonnet-5-6", "xhigh", 64_000, ADAPTIVE, "xhigh"),
        ("claude-opus-5", "none", 64_000, {"type": "disabled"}, None),
        ("claude-haiku-5-5", "none", 64_000, {"type": "disabled"}, None),
        ("claude-sonnet-5-5", "none", 64_000, {"type": "between_tools"}, None),
        ("claude-opus-5-5", "none", 64_000, None, "low"),
        ("claude-fable-5", "none", 64_000, None, "low"),
        ("behind-a-proxy", None, 32_000, None, None),
    ],
)
def test_each_model_gets_parameters_that_it_accepts(model, asked, max_tokens, thinking, effort):
    fields = parameters(RunSpec(model=model, thinking=asked), Model())

    assert (fields["max_tokens"], fields.get("thinking")) == (max_tokens, thinking)
    assert fields.get("output_config", {}).get("effort") == effort


def test_cache_markers_move_with_the_conversation(talk):
    talk.model.script = [echo("a"), echo("b"), echo("c"), say("done")]
    talk.run()

    marked = [
        [n for n, message in enumerate(request["messages"]) if "cache_control" in str(message)]
        for request in talk.model.requests
    ]
    assert marked == [[0], [0, 2], [2, 4], [4, 6]]
    assert all("cache_control" in request["system"][0] for request in talk.model.requests)


@pytest.mark.parametrize(
    ("stop", "text"),
    [
        ("end_turn", "first"),
        ("stop_sequence", "first"),
        ("a_reason_of_tomorrow", "first"),
        ("max_tokens", "second"),
        ("pause_turn", "second"),
        ("schema_enforcement_failed", "second"),
    ],
)
def test_a_stop_reason_ends_the_run_or_asks_for_more(talk, stop, text):
    talk.model.script = [say("first", stop=stop), say("second")]

    ended = talk.run()

    assert (ended.reason, ended.text) == ("completed", text)


def test_a_reply_that_runs_past_the_window_is_charged_and_asked_for_again(talk):
    talk.model.first = [
        echo("x", 9000),
        say("cut", stop="model_context_window_exceeded"),
        say("ok"),
    ]

    ended = talk.run()

    assert (ended.text, ended.usage.input, len(talk.of("context.compacted"))) == ("ok", 300, 1)


def test_cache_writes_cost_more(talk):
    talk.model.script = [say("hi", usage={"cache_creation_input_tokens": 1000})]

    assert talk.run().usage.cost == pytest.approx((100 * 3 + 1000 * 3.75 + 20 * 15) / 1e6)


def test_thinking_that_no_longer_verifies_is_dropped_and_later_thinking_is_kept(talk):
    talk.model.script = [say("one", thinking="Old.")]
    talk.run()
    stale = (
        "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to..."
    )
    fresh = Reply("", [("echo", {"text": "a"})], thinking="New.")
    talk.model.first = [Failure(400, stale), fresh, say("two")]

    assert talk.run("again", system_prompt="Another prompt.").text == "two"
    sent = [[block["thinking"] for block in talk.blocks("thinking", n)] for n in (1, 2, 3)]
    assert sent == [["Old."], [], ["New."]]


def test_input_that_is_not_json_goes_to_the_tool_to_refuse(talk):
    talk.model.script = [Reply("", [("echo", '{"text": ')]), say("done")]

    assert talk.run().text == "done"
    assert json.dumps(talk.blocks("tool_use")[0]["input"]) == '{"invalid_json": "{\\"text\\": "}'
    assert talk.blocks("tool_result")[0]["is_error"]
