"""Slack, in Socket Mode. A thread is `CHANNEL:TS`; a channel alone is its top level.

Slack gives up on an event after a few minutes. So on each connection the threads and channels
that were used lately are read for what was missed.
"""

import functools
import html
import http.client
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.socket_mode import SocketModeClient

from clined.connectors.adapter import Inbox, Incoming, Post, Report, chat_of, patiently
from clined.core.errors import ChatError, ChatUnavailableError, ConfigError
from clined.core.messages import Json

T = TypeVar("T")

_HEARD = "heard"  # the time stamp of the newest message that was seen
_CATCH_UP_SECONDS = 24 * 3600
_PREVIEW = 300
_LINK = re.compile(r"<(?![@#!])([^|>]+)(?:\|([^>]*))?>")
_BY_PEOPLE = (None, "thread_broadcast", "file_share")
_BAD_TOKEN = ("invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired")
_PASSING = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_NO_SLASH = "Slack has no slash commands in threads. Write `!help` in a thread, or to me."


def _call(method: Callable[..., T], **arguments: Any) -> T:
    try:
        return method(**arguments)
    except SlackApiError as refusal:
        reply = refusal.response
        code = reply.get("error")
        if reply.status_code == 429 or code in ("ratelimited", "rate_limited"):
            headers = {name.lower(): value for name, value in reply.headers.items()}
            wait = float(headers.get("retry-after", 30))
            raise ChatUnavailableError("Slack asks for a pause", wait) from None
        if code in _BAD_TOKEN:
            raise ConfigError(f"Slack refused a token ({code}): copy it from the app") from None
        passing = reply.status_code != 200 or code in _PASSING
        raise (ChatUnavailableError if passing else ChatError)(f"Slack: {code}") from None
    except (SlackClientError, OSError, http.client.HTTPException) as failure:
        raise ChatUnavailableError(f"Slack: {failure}") from None


class Slack:
    name: ClassVar[str] = "slack"
    threads: ClassVar[re.Pattern[str]] = re.compile(r"[CDGU][A-Z0-9]+(:[0-9]+\.[0-9]+)?")
    max_length: ClassVar[int] = 3000
    prefix: ClassVar[str] = "!"

    def __init__(self, url: str | None, report: Report, bot_token: str, app_token: str) -> None:
        base = (url or WebClient.BASE_URL).rstrip("/")
        self._web = WebClient(bot_token, f"{base}/", timeout=15, retry_handlers=[])
        self._report, self._app_token = report, app_token
        self._mention = ""

    def identify(self) -> tuple[str, str]:
        bot: Any = _call(self._web.auth_test)
        self._mention = f"<@{bot['user_id']}>"
        return bot["user_id"], bot["user"]

    def listen(self, inbox: Inbox) -> None:
        def on_frame(_: object, frame: Json, raw: str | None) -> None:
            answer = self._take(frame, inbox)
            if envelope := frame.get("envelope_id"):
                socket.send_socket_mode_response({"envelope_id": envelope} | answer)

        def connect() -> None:
            socket.connect_to_new_endpoint(force=True)

        # One worker keeps messages in order.
        socket = SocketModeClient(self._app_token, web_client=self._web, concurrency=1)
        socket.message_listeners.append(on_frame)
        patiently(functools.partial(_call, connect), self._report)
        threading.Event().wait()  # from here on, the library reconnects by itself

    def _take(self, frame: Json, inbox: Inbox) -> Json:
        match frame.get("type"), frame.get("payload"):
            case "hello", _:
                self._catch_up(inbox)
            case "events_api", {"event": {"type": "message" | "app_mention"} as event}:
                if incoming := self._read(event["channel"], event):
                    inbox.take(incoming)
                    inbox.set_mark(_HEARD, max(event["ts"], inbox.mark(_HEARD) or ""))
            case "interactive", {"type": "block_actions", "actions": [action]}:
                press = frame["payload"]
                channel, parent = press["channel"]["id"], press["message"].get("thread_ts")
                thread, user = f"{channel}:{parent}" if parent else channel, press["user"]["id"]
                key = f"{user}:{action['action_ts']}"
                inbox.take(Incoming(key, thread, user, action["value"], "press"))
            case "slash_commands", _:
                return {"payload": {"text": _NO_SLASH}}
        return {}

    def _read(self, channel: str, message: Json) -> Incoming | None:
        if message.get("subtype") not in _BY_PEOPLE or "bot_id" in message or "user" not in message:
            return None
        text = message.get("text", "")
        return Incoming(
            f"{channel}:{message['ts']}",  # a mention comes as two events
            f"{channel}:{message.get('thread_ts', message['ts'])}",
            message["user"],
            html.unescape(_LINK.sub(_as_typed, text.replace(self._mention, ""))),
            "file" if message.get("files") else "text",
            addressed=channel.startswith("D") or self._mention in text,
        )

    def _catch_up(self, inbox: Inbox) -> None:
        oldest = max(inbox.mark(_HEARD) or "", f"{time.time() - _CATCH_UP_SECONDS:.6f}")
        places = set(threads := inbox.recent_threads()) | set(map(chat_of, threads))
        missed: dict[tuple[str, str], Json] = {}
        for place in places:
            try:
                missed |= {(m["ts"], chat_of(place)): m for m in self._since(place, oldest)}
            except ChatError as error:
                self._report(f"cannot look for missed messages in {place}: {error}")
        for (stamp, channel), message in sorted(missed.items()):
            if stamp > oldest and (incoming := self._read(channel, message)):
                inbox.take(incoming)
                inbox.set_mark(_HEARD, stamp)

    def _since(self, place: str, oldest: str) -> Iterator[Json]:
        channel, _, parent = place.partition(":")
        read = self._web.conversations_replies if parent else self._web.conversations_history
        query = {"channel": channel, "ts": parent or None, "oldest": oldest, "limit": 200}
        while True:
            page = patiently(functools.partial(_call, read, **query), self._report)
            yield from page["messages"]
            query["cursor"] = (page["response_metadata"] or {}).get("next_cursor")
            if not query["cursor"]:
                return

    def send(self, thread: str, post: Post) -> str:
        channel, _, parent = thread.partition(":")
        reply = _call(
            self._web.chat_postMessage,
            channel=channel,
            thread_ts=parent or None,
            text=html.escape(post.text[:_PREVIEW], quote=False),  # shown only in notifications
            blocks=_blocks(post),
            mrkdwn=False,
            parse="none",
            unfurl_links=False,
            unfurl_media=False,
        )
        return f"{reply['channel']}:{reply['ts']}"

    def replace(self, thread: str, message: str, post: Post) -> None:
        channel, _, stamp = message.partition(":")
        _call(self._web.chat_update, channel=channel, ts=stamp, text="Closed", blocks=_blocks(post))

    def pauses(self, chat: str) -> tuple[float, float]:
        return 1, 0.25  # a workspace takes "several hundred" a minute


def _as_typed(link: re.Match[str]) -> str:
    """Slack makes links of what looks like one, such as `setup.py`."""
    url, label = link[1], link[2]
    return url if not label else label if url.endswith(label) else f"{label} ({url})"


def _blocks(post: Post) -> list[Json]:
    """In rich text, links and mentions are elements of their own, so text cannot become one."""
    kind = "rich_text_preformatted" if post.verbatim else "rich_text_section"
    text = {"type": kind, "elements": [{"type": "text", "text": post.text}]}
    buttons = [
        {"type": "button", "text": {"type": "plain_text", "text": label}}
        | {"action_id": value, "value": value}
        for label, value in post.buttons
    ]
    actions = [{"type": "actions", "elements": buttons}] if buttons else []
    return [{"type": "rich_text", "elements": [text]}, *actions]
