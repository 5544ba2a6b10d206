"""A mock of the Messages API over HTTP. It refuses what the real one refuses."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-ant-test-0123456789"
MODEL = "claude-sonnet-4-6"
MAX_REQUEST_BYTES = 32_000_000


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # of (tool, input)
    thinking: str = ""
    stop: str | None = None
    pieces: list | None = None  # the text's deltas
    gate: threading.Event | None = None  # holds the stream after its first delta
    cut: bool = False  # drops the connection after the text
    usage: dict = field(default_factory=dict)


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)


def say(text, **more):
    return Reply(text, **more)


def call(tool, /, **input):
    return Reply(calls=[(tool, input)])


def shell(*commands, **more):
    return call("run_commands", commands=list(commands), **more)


def problem_with(body):
    """Why the real API would answer 400, or None."""
    messages = body.get("messages")
    if not body.get("model") or not body.get("max_tokens") or not messages:
        return "model, max_tokens and messages are required"
    if messages[0]["role"] != "user" or messages[-1]["role"] != "user":
        return "the conversation must start and end with a user message"
    names = [tool["name"] for tool in body.get("tools", [])]
    if len(set(names)) < len(names) or not all(
        re.fullmatch(r"[\w-]{1,128}", n, re.A) for n in names
    ):
        return "tool names must be unique, and match ^[a-zA-Z0-9_-]{1,128}$"
    if any(tool["input_schema"].get("type") != "object" for tool in body.get("tools", [])):
        return "a tool's input_schema must be an object"
    if json.dumps(body).count('"cache_control": {') > 4:
        return "a maximum of 4 blocks with cache_control may be provided"
    owed, seen = [], set()
    for message in messages:
        blocks = message["content"]
        if not blocks:
            return "messages must have non-empty content"
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if sorted(answered) != sorted(owed):
            return f"tool_use ids {owed} were followed by tool_result ids {answered}"
        if any(block["type"] != "tool_result" for block in blocks[: len(answered)]):
            return "tool_result blocks must come first"
        owed = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if seen & set(owed) or len(set(owed)) < len(owed):
            return "tool_use ids must be unique"
        seen.update(owed)
        if problem := next(filter(None, map(_block_problem, blocks)), None):
            return problem
    return None


def _block_problem(block):
    if block["type"] == "text" and not block["text"].strip():
        return "text content blocks must contain non-whitespace text"
    if block["type"] == "tool_use" and not re.fullmatch(r"[\w-]+", block["id"], re.A):
        return "tool_use.id must match ^[a-zA-Z0-9_-]+$"
    if block["type"] == "thinking" and block.get("signature") != f"signed:{block['thinking']}":
        return "invalid signature in thinking block"
    if block["type"] == "thinking" and "cache_control" in block:
        return "thinking blocks cannot be cached directly"
    if block["type"] == "tool_result" and isinstance(block.get("content"), list):
        return next(filter(None, map(_block_problem, block["content"])), None)
    return None


class Model:
    """Set `script` to a list of replies, or to a function of the request's body.

    From a list, the reply is picked by how many the conversation already holds, as a real model
    would: an agent that loses a result is asked for the same call again. `first` is served in
    order before any of that.
    """

    def __init__(self):
        self.script = [say("done")]
        self.first = []
        self.window_bytes = MAX_REQUEST_BYTES
        self.requests = []
        self.keys = []
        self.refusals = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self._server.handle_error = lambda *_: None  # tests kill agents in mid-stream
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def results(self, request=-1):
        """The text of each tool result in a request, in order."""
        blocks = (b for message in self.requests[request]["messages"] for b in message["content"])
        return [b["content"][-1]["text"] for b in blocks if b["type"] == "tool_result"]

    def tools(self, request=-1):
        return [tool["name"] for tool in self.requests[request].get("tools", [])]

    def answer(self, raw, key):
        self.keys.append(key)
        if not key or not key.startswith("sk-ant-"):
            return Failure(401, "invalid API key")
        if len(raw) > MAX_REQUEST_BYTES:
            return Failure(413, "Request exceeds the maximum allowed number of bytes.")
        self.requests.append(body := json.loads(raw))
        if problem := problem_with(body):
            self.refusals.append(problem)
            return Failure(400, problem)
        if len(raw) > self.window_bytes:
            return Failure(
                400,
                f"prompt is too long: {len(raw) // 4} tokens > {self.window_bytes // 4} maximum",
            )
        if self.first:
            return self.first.pop(0)
        if callable(self.script):
            return self.script(body)
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        return self.script[turn] if turn < len(self.script) else Failure(400, "the script is over")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        key = self.headers.get("authorization", "").removeprefix("Bearer ")
        wrong_path = self.path != "/v1/messages"
        reply = Failure(404) if wrong_path else self.server.model.answer(raw, key)
        if isinstance(reply, Failure):
            self._fail(reply)
        else:
            self._stream(reply, sum(m["role"] == "assistant" for m in json.loads(raw)["messages"]))

    def _fail(self, failure):
        body = json.dumps({"type": "error", "error": {"type": "error", "message": failure.message}})
        self.send_response(failure.status)
        for name, value in (failure.headers | {"content-length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def _stream(self, reply, turn):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self._event(
            "message_start",
            message={"usage": {"input_tokens": 100, "output_tokens": 1} | reply.usage},
        )
        self._event("ping")
        for index, (start, deltas) in enumerate(_blocks(reply, turn)):
            self._event("content_block_start", index=index, content_block=start)
            for delta in deltas:
                self._event("content_block_delta", index=index, delta=delta)
                if reply.gate:
                    reply.gate.wait(60)
            if reply.cut:
                self.close_connection = True
                return
            self._event("content_block_stop", index=index)
        stop = reply.stop or ("tool_use" if reply.calls else "end_turn")
        self._event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": 20})
        self._event("message_stop")
        self.wfile.write(b"0\r\n\r\n")

    def _event(self, kind, **fields):
        data = f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _blocks(reply, turn):
    if reply.thinking:
        deltas = [{"type": "thinking_delta", "thinking": half} for half in _halves(reply.thinking)]
        signature = {"type": "signature_delta", "signature": f"signed:{reply.thinking}"}
        yield {"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signature]
    if pieces := reply.pieces or _halves(reply.text):
        yield (
            {"type": "text", "text": ""},
            [{"type": "text_delta", "text": piece} for piece in pieces],
        )
    for number, (name, input) in enumerate(reply.calls):
        text = input if isinstance(input, str) else json.dumps(input)
        start = {"type": "tool_use", "id": f"toolu_{turn}_{number}", "name": name, "input": {}}
        yield start, [{"type": "input_json_delta", "partial_json": half} for half in _halves(text)]


def held(name="go"):
    """A call that counts its effects in `fx`, and runs until the test creates the file `name`."""
    return shell(f"echo start >> fx; until [ -e {name} ]; do sleep 0.02; done; echo end >> fx")
