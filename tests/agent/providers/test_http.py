import email.utils
import itertools
import json
import time

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clined.agent.providers import Request, anthropic_stream, failures, http, openai_stream
from clined.agent.providers.catalog import Model
from clined.agent.providers.sse import data_batches
from clined.core.errors import ContextOverflowError, ModelError, TransientModelError
from clined.core.spec import RunSpec

BUILDERS = [anthropic_stream.ReplyBuilder, openai_stream.ReplyBuilder]


def complete(builder, chunks, **headers):
    provider = http.HttpProvider(RunSpec(), Model(), httpx2.URL("http://localhost"))
    provider.builder = builder
    provider.send = lambda request: httpx2.Response(200, headers=headers, content=iter(chunks))
    return provider.complete(Request("", [], []), lambda event: None)


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, "prompt is too long: 210000 tokens > 200000 maximum", ContextOverflowError),
        (
            400,
            "input length and `max_tokens` exceed context limit: 1 + 2 > 2",
            ContextOverflowError,
        ),
        (400, "Input is too long for requested model.", ContextOverflowError),
        (400, {"message": "Too much", "code": "context_length_exceeded"}, ContextOverflowError),
        (400, "This model's maximum context length is 8192 tokens.", ContextOverflowError),
        (400, "request (9 tokens) exceeds the available context size", ContextOverflowError),
        (500, "Context size has been exceeded.", ContextOverflowError),
        (413, "too large", ContextOverflowError),
        (400, "max_tokens: 64000 > 8192", ModelError),
        (402, "no credit", ModelError),
        (404, "no such model", ModelError),
        (429, {"message": "Check your plan", "code": "insufficient_quota"}, ModelError),
        (429, "Too many tokens, please wait", TransientModelError),
        (408, "timeout", TransientModelError),
        (529, "overloaded", TransientModelError),
    ],
)
def test_a_response_is_sorted(status, body, kind):
    assert type(failures.from_response(status, {}, json.dumps({"error": body}).encode())) is kind


@pytest.mark.parametrize(
    ("report", "kind"),
    [
        ({"type": "overloaded_error"}, TransientModelError),
        ({"type": "invalid_request_error"}, ModelError),
        ({"type": "billing_error"}, ModelError),
        ({"code": 502}, TransientModelError),
        ({"code": 402}, ModelError),
        ("model is loaded with context length of only 4096 tokens", ContextOverflowError),
    ],
)
def test_an_error_in_a_stream_is_sorted(report, kind):
    assert type(failures.from_stream(report)) is kind


@pytest.mark.parametrize(
    "body", [b'{"message": "No."}', b'[{"error": {"message": "No"}}]', b'{"error": "No"}', b"No\n"]
)
def test_the_reason_is_found_in_any_envelope(body):
    assert str(failures.from_response(400, {}, body)) == "The provider answered 400: No."


def test_retry_after_in_each_of_its_forms():
    def wait(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return failures.from_response(429, named, b"").retry_after

    assert wait(retry_after="7") == 7
    assert wait(retry_after="7", retry_after_ms="6500") == 6.5
    assert 3000 < wait(retry_after=email.utils.formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert wait() is wait(retry_after="soon") is wait(retry_after="nan") is None


@given(st.sets(st.integers(0, 60)), st.sampled_from(["\n", "\r\n"]))
def test_events_are_the_same_however_the_network_splits_them(cuts, newline):
    stream = ": hi\n\nevent: a\ndata: é1\n\ndata:2\n\ndata: 3".replace("\n", newline).encode()
    chunks = [stream[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None])]

    lines = [line.decode().strip() for batch in data_batches(chunks) for line in batch]

    assert lines == ["é1", "2", "3"]


@pytest.mark.parametrize("builder", BUILDERS)
@pytest.mark.parametrize("line", [b"data: {oops\n", b"data: [1]\n", b"data: \xff\n", b""])
def test_a_stream_of_nonsense_is_worth_another_attempt(builder, line):
    with pytest.raises(TransientModelError):
        complete(builder, [line])


def test_a_web_page_is_a_wrong_address():
    with pytest.raises(ModelError, match="check the base URL"):
        complete(BUILDERS[0], [b"<html>"], **{"content-type": "text/html"})


@pytest.mark.parametrize(
    ("builder", "beat"),
    [(BUILDERS[0], b'data: {"type": "ping"}\n\n'), (BUILDERS[1], b": busy\n\n")],
)
def test_keep_alives_do_not_hold_a_call_forever(builder, beat, monkeypatch):
    monkeypatch.setattr(
        http, "time", type("Clock", (), {"monotonic": itertools.count(0, 60).__next__})
    )

    with pytest.raises(TransientModelError, match="only keep-alives for 1800 s"):
        complete(builder, itertools.repeat(beat))
