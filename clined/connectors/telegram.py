"""Telegram, by long polling. A thread is a chat, or one topic of a chat."""

import asyncio
import contextlib
import functools
import os
import re
import threading
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any, ClassVar, TypeVar

import telegram
from telegram import InlineKeyboardButton, InlineKeyboardMarkup, Message, MessageEntity, error
from telegram.constants import FloodLimit, MessageLimit

from clined.connectors.adapter import Inbox, Incoming, Post, Report, chat_of, patiently
from clined.connectors.posts import units
from clined.core.errors import ChatError, ChatUnavailableError, ConfigError
from clined.core.messages import Json

T = TypeVar("T")

_POLL_SECONDS = 50
_REPLY_SECONDS = 15
_MENTION = re.compile(r"@\w+")


class Telegram:
    name: ClassVar[str] = "telegram"
    threads: ClassVar[re.Pattern[str]] = re.compile(r"-?[0-9]+(:[0-9]+)?")
    max_length: ClassVar[int] = MessageLimit.MAX_TEXT_LENGTH
    prefix: ClassVar[str] = "/"

    def __init__(self, url: str | None, report: Report, token: str) -> None:
        os.environ["PTB_TIMEDELTA"] = "1"  # the library's only way to give periods without warning
        base = (url or "https://api.telegram.org").rstrip("/")
        self._bot = telegram.Bot(token, base_url=f"{base}/bot")
        self._report = report
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def _call(self, request: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(request, self._loop).result()
        except error.InvalidToken:
            raise ConfigError("Telegram refused the token: get one from @BotFather") from None
        except error.RetryAfter as limit:
            assert isinstance(limit.retry_after, timedelta)
            wait = limit.retry_after.total_seconds()
            raise ChatUnavailableError("Telegram asks for a pause", wait) from None
        except (error.BadRequest, error.Forbidden, error.ChatMigrated) as refusal:
            raise ChatError(f"Telegram: {refusal}") from None
        except error.TelegramError as failure:
            raise ChatUnavailableError(f"Telegram: {failure}") from None

    def identify(self) -> tuple[str, str]:
        self._call(self._bot.get_me())
        return str(self._bot.id), self._bot.username

    def listen(self, inbox: Inbox) -> None:
        offset = None
        while True:
            updates = patiently(functools.partial(self._poll, offset), self._report)
            for update in updates:
                if update.callback_query:
                    self._press(update.callback_query, inbox)
                elif update.message and (incoming := self._read(update.message)):
                    inbox.take(incoming)
            # An offset confirms all before it. It is not kept, as ids start anew after a lull.
            offset = updates[-1].update_id + 1 if updates else None

    def _poll(self, offset: int | None) -> tuple[telegram.Update, ...]:
        kinds = ("message", "callback_query")
        return self._call(
            self._bot.get_updates(offset, timeout=_POLL_SECONDS, allowed_updates=kinds)
        )

    def _press(self, query: telegram.CallbackQuery, inbox: Inbox) -> None:
        if query.message and query.data:
            thread, user = _thread(query.message), str(query.from_user.id)
            allowed = inbox.take(Incoming(query.id, thread, user, query.data, "press"))
            with contextlib.suppress(ChatError):  # it only stops the button's spinner
                self._call(query.answer(None if allowed else "You may not use this bot."))

    def _read(self, message: Message) -> Incoming | None:
        """In a group, only what is meant for the bot."""
        if not message.from_user or not (message.text or message.effective_attachment):
            return None
        text = message.text or message.caption or ""
        own_name = rf"(?:^(/\w+)|(?<!\w))@{self._bot.username}\b"
        text, named = re.subn(own_name, r"\1", text, count=1, flags=re.I)
        replied_to = message.reply_to_message and message.reply_to_message.from_user
        if re.match(r"/\w+@", text) or not (
            message.chat.type == "private"
            or named
            or re.match(r"/[a-z]+(\s|$)", text)
            or (replied_to and replied_to.id == self._bot.id)
        ):
            return None
        key, user = f"{message.chat.id}:{message.message_id}", str(message.from_user.id)
        return Incoming(key, _thread(message), user, text, "text" if message.text else "file")

    def send(self, thread: str, post: Post) -> str:
        chat, _, topic = thread.partition(":")
        request = self._bot.send_message(
            chat, message_thread_id=int(topic) if topic else None, **_content(post)
        )
        return str(self._call(request).message_id)

    def replace(self, thread: str, message: str, post: Post) -> None:
        where: Json = {"chat_id": chat_of(thread), "message_id": int(message)}
        self._call(self._bot.edit_message_text(**where, **_content(post)))

    def pauses(self, chat: str) -> tuple[float, float]:
        in_group = 60 / FloodLimit.MESSAGES_PER_MINUTE_PER_GROUP
        in_private = 1 / FloodLimit.MESSAGES_PER_SECOND_PER_CHAT
        return in_group if chat[0] == "-" else in_private, 1 / FloodLimit.MESSAGES_PER_SECOND


def _thread(message: telegram.MaybeInaccessibleMessage) -> str:
    if isinstance(message, Message) and message.is_topic_message:
        return f"{message.chat.id}:{message.message_thread_id}"
    return str(message.chat.id)


def _content(post: Post) -> Json:
    """Telegram finds mentions even in plain text, though not in code, so each is marked as that."""
    text = post.text
    entities = [
        MessageEntity(MessageEntity.CODE, units(text[: found.start()]), units(found[0]))
        for found in _MENTION.finditer(text)
    ]
    if post.verbatim or len(entities) > MessageLimit.MESSAGE_ENTITIES:
        entities = [MessageEntity(MessageEntity.PRE, 0, units(text))]
    buttons = [InlineKeyboardButton(label, callback_data=value) for label, value in post.buttons]
    return {
        "text": text,
        "entities": entities,
        "link_preview_options": telegram.LinkPreviewOptions(is_disabled=True),
        "reply_markup": InlineKeyboardMarkup.from_column(buttons) if buttons else None,
        "read_timeout": _REPLY_SECONDS,
    }
