"""Mocks of Telegram's Bot API and of Slack's Web API and Socket Mode, after their documentation.

Both have one face for tests: a person who writes and presses, and the posts that they can see.
A mock notes in `faults` whatever the real service would have refused, or shown as more than text.
"""

import contextlib
import html
import itertools
import json
import re
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.world import until


@dataclass
class Shown:
    id: str
    thread: str
    text: str
    buttons: dict  # values by label


def _units(text):
    return len(text.encode("utf-16-le")) // 2


class _Mock:
    def __init__(self):
        self.posts, self.faults = [], []
        self.failures = []  # the HTTP statuses that the next posts get
        self._numbers = itertools.count(1)
        self._free_at = {}
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                url, is_json = urlsplit(self.path), "json" in self.headers.get("Content-Type", "")
                fields = json.loads(body) if is_json else dict(parse_qsl(f"{url.query}&{body}"))
                status, reply = mock.answer(url.path, self.headers, fields)
                with contextlib.suppress(OSError):
                    self.send_response(status)
                    if status == 429:
                        self.send_header("Retry-After", "2")
                    self.end_headers()
                    self.wfile.write(json.dumps(reply).encode() if reply else b"<h1>Oops</h1>")

            def log_message(self, *arguments):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def seen(self, text):
        """The first post with `text` in it."""
        return until(lambda: next((p for p in self.posts if text in p.text), None), repr(text))

    def texts(self):
        return [post.text for post in self.posts]

    def _require(self, condition, fault):
        if not condition:
            self.faults.append(fault)

    def _admit(self, chat, interval):
        """The status for a post to `chat`."""
        now, status = time.monotonic(), self.failures.pop(0) if self.failures else 200
        self._require(now >= self._free_at.get(chat, 0), "posted too soon")
        self._free_at[chat] = now + (2 if status == 429 else interval)
        return status

    def _show(self, shown):
        self._require(shown.text.strip(), "a blank message")
        for old in self.posts:
            if old.id == shown.id:
                old.text, old.buttons = shown.text, shown.buttons
                return
        self.posts.append(shown)


class TelegramMock(_Mock):
    name, owner, stranger, thread = "telegram", "1001", "2002", "1001"
    tokens = {"TELEGRAM_BOT_TOKEN": "4242:test-token-of-a-mock"}
    bot = {"id": 4242, "is_bot": True, "first_name": "Test", "username": "test_bot"}

    def __init__(self):
        super().__init__()
        self.unconfirmed, self._all = [], []
        self._arrived = threading.Condition()

    def write(self, text, user=owner, thread=thread, **more):
        message = self._message(thread, next(self._numbers))
        self._push(message=message | {"from": self._user(user), "text": text} | more)

    def press(self, post, value, user=owner):
        query = {"id": f"q{next(self._numbers)}", "from": self._user(user), "chat_instance": "1"}
        message = self._message(post.thread, int(post.id))
        self._push(callback_query=query | {"message": message, "data": value})

    def deliver_again(self):
        with self._arrived:
            self.unconfirmed = list(self._all)

    def _user(self, user):
        return {"id": int(user), "is_bot": False, "first_name": "User"}

    def _message(self, thread, number):
        chat, _, topic = thread.partition(":")
        kind = "supergroup" if chat[0] == "-" else "private"
        message = {"message_id": number, "date": 1, "chat": {"id": int(chat), "type": kind}}
        in_topic = {"is_topic_message": True, "message_thread_id": int(topic)} if topic else {}
        return message | in_topic

    def _push(self, **content):
        with self._arrived:
            self._all.append({"update_id": len(self._all) + 1, **content})
            self.unconfirmed.append(self._all[-1])
            self._arrived.notify_all()

    def answer(self, path, headers, fields):
        token, _, method = path.removeprefix("/bot").partition("/")
        status, result = 200, True
        if token != self.tokens["TELEGRAM_BOT_TOKEN"]:
            status = 401
        elif method == "getMe":
            result = self.bot
        elif method == "getUpdates":
            with self._arrived:
                offset = int(fields.get("offset", 0))
                self.unconfirmed = [u for u in self.unconfirmed if u["update_id"] >= offset]
                self._arrived.wait_for(lambda: self.unconfirmed, float(fields["timeout"]))
                result = self.unconfirmed[:100]
        elif method in ("sendMessage", "editMessageText"):
            chat = fields["chat_id"]
            if (status := self._admit(chat, 3 if chat[0] == "-" else 1)) == 200:
                result = self._post(fields)
        elif method != "answerCallbackQuery":
            status = 404
        if status == 200:
            return 200, {"ok": True, "result": result}
        refusal = {"ok": False, "error_code": status, "description": "Refused"}
        pause = {"parameters": {"retry_after": 2}} if status == 429 else {}
        return status, refusal | pause if status < 500 else None

    def _post(self, fields):
        text, entities = fields["text"], json.loads(fields.get("entities", "[]"))
        keyboard = json.loads(fields.get("reply_markup", "{}")).get("inline_keyboard", [])
        buttons = {button["text"]: button["callback_data"] for row in keyboard for button in row}
        self._require(_units(text) <= 4096 and len(entities) <= 100, "too long")
        self._require(all(len(data.encode()) <= 64 for data in buttons.values()), "button data")
        self._require("parse_mode" not in fields, "markup")
        self._require(json.loads(fields["link_preview_options"])["is_disabled"], "a preview")
        code = [range(e["offset"], e["offset"] + e["length"]) for e in entities]
        for found in re.finditer(r"@\w+", text):
            self._require(any(_units(text[: found.start()]) in span for span in code), "a mention")
        thread = ":".join(filter(None, (fields["chat_id"], fields.get("message_thread_id"))))
        number = int(fields.get("message_id") or next(self._numbers))
        self._show(Shown(str(number), thread, text, buttons))
        return self._message(thread, number)


class SlackMock(_Mock):
    name, owner, stranger, thread = "slack", "U1001", "U2002", "D100:1700000000.000100"
    tokens = {"SLACK_BOT_TOKEN": "xoxb-test-of-a-mock", "SLACK_APP_TOKEN": "xapp-test-of-a-mock"}
    mention = "<@UBOT>"

    def __init__(self):
        super().__init__()
        self.unconfirmed, self.answers = [], []
        self._history, self._all, self._socket = [], [], None
        self._lock = threading.RLock()
        self._sockets = serve(self._converse, "127.0.0.1", 0, close_timeout=0)
        threading.Thread(target=self._sockets.serve_forever, daemon=True).start()

    def close(self):
        self._sockets.shutdown()
        super().close()

    def write(self, text, user=owner, thread=thread, missed=False, **more):
        """Returns its thread. A `missed` message is one whose event Slack has given up on."""
        channel, _, parent = thread.partition(":")
        escaped = self.mention.join(html.escape(part, False) for part in text.split(self.mention))
        message = {"type": "message", "user": user, "text": escaped, "ts": self._stamp()} | more
        message |= {"thread_ts": parent} if parent else {}
        self._history.append((channel, message))
        kinds = ["message", "app_mention"] if self.mention in text else ["message"]
        for kind in () if missed else kinds:
            self.push("events_api", {"event": message | {"type": kind, "channel": channel}})
        return f"{channel}:{parent or message['ts']}"

    def press(self, post, value, user=owner):
        channel, _, parent = post.thread.partition(":")
        action = {"type": "button", "value": value, "action_ts": self._stamp()}
        message = {"ts": post.id} | ({"thread_ts": parent} if parent else {})
        place = {"user": {"id": user}, "channel": {"id": channel}, "message": message}
        self.push("interactive", {"type": "block_actions", "actions": [action], **place})

    def deliver_again(self):
        with self._lock:
            self.unconfirmed = list(self._all)

    def push(self, kind, payload):
        with self._lock:
            envelope = {"type": kind, "envelope_id": f"e{next(self._numbers)}", "payload": payload}
            self._all.append(envelope)
            self.unconfirmed.append(envelope)
            self.tell(envelope)

    def tell(self, frame):
        with contextlib.suppress(ConnectionClosed):
            if self._socket:
                self._socket.send(json.dumps(frame))

    def _stamp(self):
        return f"{time.time():.6f}"

    def _converse(self, socket):
        with self._lock:
            self._socket = socket
            for frame in ({"type": "hello"}, *self.unconfirmed):
                self.tell(frame)
        with contextlib.suppress(ConnectionClosed):
            for answer in map(json.loads, socket):
                with self._lock:
                    self.answers.append(answer)
                    done = answer["envelope_id"]
                    self.unconfirmed = [e for e in self.unconfirmed if e["envelope_id"] != done]

    def answer(self, path, headers, fields):
        method = path.removeprefix("/")
        token = "SLACK_APP_TOKEN" if method == "apps.connections.open" else "SLACK_BOT_TOKEN"
        if headers["Authorization"] != f"Bearer {self.tokens[token]}":
            return 200, {"ok": False, "error": "invalid_auth"}
        match method:
            case "auth.test":
                reply = {"user_id": "UBOT", "user": "test_bot"}
            case "apps.connections.open":
                reply = {"url": f"ws://127.0.0.1:{self._sockets.socket.getsockname()[1]}/?ticket=1"}
            case "conversations.history" | "conversations.replies":
                reply = self._page(fields)
            case "chat.postMessage" | "chat.update":
                if (status := self._admit(fields["channel"], 1)) >= 500:
                    return status, None
                if status != 200:
                    code = "ratelimited" if status == 429 else "channel_not_found"
                    return 429 if status == 429 else 200, {"ok": False, "error": code}
                reply = self._post(fields)
        return 200, {"ok": True, **reply}

    def _page(self, fields):
        """A page may be shorter than was asked for. Here it is one message."""
        found = [
            message
            for channel, message in self._history
            if (channel, message.get("thread_ts")) == (fields["channel"], fields.get("ts"))
            and message["ts"] > fields["oldest"]
        ][:: 1 if "ts" in fields else -1]
        at = int(fields.get("cursor", 0))
        more = {"response_metadata": {"next_cursor": str(at + 1)}} if found[at + 1 :] else {}
        return {"messages": found[at : at + 1], **more}

    def _post(self, fields):
        rich, *actions = fields["blocks"]
        [element] = rich["elements"][0]["elements"]
        buttons = {b["text"]["text"]: b["value"] for block in actions for b in block["elements"]}
        self._require(element["type"] == "text" and "<" not in fields["text"], "markup")
        self._require(max(len(element["text"]), len(fields["text"])) <= 4000, "too long")
        self._require(len(buttons) <= 25 and all(len(label) <= 75 for label in buttons), "buttons")
        if "ts" not in fields:
            switches = (fields[name] for name in ("unfurl_links", "unfurl_media", "mrkdwn"))
            self._require(not any(switches), "a preview")
        thread = ":".join(filter(None, (fields["channel"], fields.get("thread_ts"))))
        self._show(
            shown := Shown(fields.get("ts") or self._stamp(), thread, element["text"], buttons)
        )
        return {"channel": fields["channel"], "ts": shown.id}
