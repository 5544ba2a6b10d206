"""Mocks of Bedrock, Vertex and Chat Completions, scripted as the Messages API's mock is."""

import base64
import json
import re
import struct
import zlib

from tests.support.model import Failure, Model, _halves, _Handler, problem_with


class Platform(Model):
    """A server that is sent other headers and paths than Anthropic's own."""

    def __init__(self):
        super().__init__()
        self.heads = []  # the path and headers of each request
        self._server.RequestHandlerClass = self.handler

    def reply_to(self, path, headers, raw):
        self.heads.append((path, headers))
        key = headers.get("authorization", "").removeprefix("Bearer ")
        return self.answer(self.translated(path, raw), "sk-ant-" if "AWS4-HMAC" in key else key)

    def translated(self, path, raw):
        """A cloud names the model in the path, and wants a version in the body."""
        body, found = json.loads(raw), re.fullmatch(self.route, path)
        if not found or body.keys() & self.forbidden or not body.pop("anthropic_version", None):
            self.refusals.append(f"{path} does not take {list(body)}")
            return b"{}"
        return json.dumps(body | {"model": found["model"]}).encode()


class _PlatformHandler(_Handler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        reply = self.server.model.reply_to(self.path, self.headers, raw)
        if isinstance(reply, Failure):
            self._fail(reply)
        else:
            self._stream(reply, len(self.server.model.requests))

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


class Vertex(Platform):
    handler = _PlatformHandler
    forbidden = frozenset({"model"})
    route = (
        r"/v1/projects/[\w-]+/locations/[\w-]+/publishers/anthropic"
        r"/models/(?P<model>[^/]+):streamRawPredict"
    )


def frame(payload, **headers):
    """One message of Amazon's event stream encoding."""
    head = b""
    for name, value in headers.items():
        name = f":{name.replace('_', '-')}".encode()
        head += struct.pack(f"!B{len(name)}sBH", len(name), name, 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    message = struct.pack("!II", 16 + len(head) + len(body), len(head))
    message += struct.pack("!I", zlib.crc32(message)) + head + body
    return message + struct.pack("!I", zlib.crc32(message))


class _BedrockHandler(_PlatformHandler):
    def _event(self, kind, **fields):
        event = base64.b64encode(json.dumps({"type": kind, **fields}).encode()).decode()
        self._chunk(frame({"bytes": event}, message_type="event", event_type="chunk"))


class Bedrock(Platform):
    handler = _BedrockHandler
    forbidden = frozenset({"model", "stream"})
    route = r"/v1/model/(?P<model>[^/]+)/invoke-with-response-stream"


_FINISHES = {"max_tokens": "length", "refusal": "content_filter"}


class _ChatHandler(_PlatformHandler):
    def _stream(self, reply, turn):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self._delta({"role": "assistant", "content": ""})
        for delta in _chat_deltas(reply, turn):
            self._delta(delta)
            if reply.gate:
                reply.gate.wait(60)
        if reply.cut:
            self.close_connection = True
            return
        self._delta({}, _FINISHES.get(reply.stop, "tool_calls" if reply.calls else "stop"))
        cached = reply.usage.get("cache_read_input_tokens", 0)
        usage = {
            "prompt_tokens": reply.usage.get("input_tokens", 100) + cached,
            "completion_tokens": 20,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        self._data(choices=[], usage=usage)
        self._chunk(b"data: [DONE]\n\n")
        self._chunk(b"")

    def _delta(self, delta, finish=None):
        self._data(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])

    def _data(self, **fields):
        self._chunk(
            f"data: {json.dumps({'object': 'chat.completion.chunk'} | fields)}\n\n".encode()
        )


def _chat_deltas(reply, turn):
    yield from ({"reasoning_content": half} for half in _halves(reply.thinking))
    yield from ({"content": piece} for piece in reply.pieces or _halves(reply.text))
    for index, (name, input) in enumerate(reply.calls):
        # Some servers make ids with characters that Anthropic refuses.
        start = {"id": f"functions.{name}:{turn}{index}", "function": {"name": name}}
        yield {"tool_calls": [{"index": index, "type": "function"} | start]}
        for half in _halves(input if isinstance(input, str) else json.dumps(input)):
            yield {"tool_calls": [{"index": index, "function": {"arguments": half}}]}


class Chat(Platform):
    """`bodies` are the requests as sent. `requests` are the same in the Messages API's shape."""

    handler = _ChatHandler

    def __init__(self):
        super().__init__()
        self.bodies = []

    def translated(self, path, raw):
        self.bodies.append(body := json.loads(raw))
        try:
            assert path == "/v1/chat/completions"
            assert body["stream"] and body["stream_options"] == {"include_usage": True}
            assert body.get("tools") != []
            tools = [tool["function"] for tool in body.get("tools", [])]
            request = {
                "model": body["model"],
                "max_tokens": 1,
                "messages": _as_messages(body["messages"]),
                "tools": [{"name": t["name"], "input_schema": t["parameters"]} for t in tools],
            }
            assert not (problem := problem_with(request)), problem
        except (AssertionError, KeyError, TypeError) as error:
            self.refusals.append(repr(error))
            return b"{}"
        return json.dumps(request).encode()


def _as_messages(chat):
    messages, previous = [], None
    for message in chat[chat[0]["role"] == "system" :]:
        role, content = message["role"], message["content"]
        assert role in ("user", "assistant", "tool")
        assert role == "user" or not isinstance(content, list)
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
        if role == "tool":
            call_id = message["tool_call_id"].encode().hex()
            blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": blocks}]
        if thought := message.get("reasoning_content"):
            signed = {"type": "thinking", "thinking": thought, "signature": f"signed:{thought}"}
            blocks = [signed, *blocks]
        for call in message.get("tool_calls", ()):
            assert len(call["id"]) <= 40 and call["type"] == "function"
            name, input = call["function"]["name"], json.loads(call["function"]["arguments"])
            use = {"type": "tool_use", "id": call["id"].encode().hex()}
            blocks.append(use | {"name": name, "input": input})
        if previous == role == "tool":
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role.replace("tool", "user"), "content": blocks})
        previous = role
    return messages
