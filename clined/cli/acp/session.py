"""One session in an editor.

A thread reads its events and waits for each to be sent, so a slow editor costs no memory. A prompt
is answered after all the updates of its run, or when the run has a question: the editor's next
prompt is then the answer.
"""

import asyncio
import contextlib
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import acp
from acp import schema

from clined.cli.acp import settings
from clined.cli.acp.permissions import Permissions
from clined.cli.acp.updates import Translator
from clined.cli.conversation import Conversation
from clined.cli.shared import complain
from clined.core.errors import InvalidInputError, ModelError
from clined.core.events import Record
from clined.core.events import run as ev
from clined.core.events.session import PromptJoined, PromptWithdrawn, SessionUpdated
from clined.core.ids import new_id
from clined.core.messages import Json
from clined.sdk.describe import response_to
from clined.sdk.watch import SessionWatch

_STOP_REASONS = {"aborted": "cancelled", "max_turns": "max_turn_requests"}
_FAILURES = ("error", "misconfigured", "interrupted")


@dataclass(eq=False)
class _Prompt:
    """One `session/prompt` that waits for its stop reason."""

    run_id: str = field(default_factory=lambda: new_id("run"))
    begun: bool = False
    cancelled: bool = False
    outcome: asyncio.Future[str] = field(default_factory=asyncio.Future)

    def end(self, outcome: str | Exception) -> None:
        if self.outcome.done():
            return
        if isinstance(outcome, Exception) and not self.cancelled:
            self.outcome.set_exception(outcome)
        else:
            self.outcome.set_result("cancelled" if self.cancelled else str(outcome))


class EditorSession:
    def __init__(self, editor: acp.Client, conversation: Conversation, servers: Json) -> None:
        self.conversation = conversation
        self._servers = servers
        self._editor = editor
        self._loop = asyncio.get_running_loop()
        self._translator = Translator(conversation.overview.spec.cwd)
        self._permissions = Permissions(editor, conversation, self._translator.permission)
        self._commanding = asyncio.Lock()  # a cancel must not overtake its prompt
        self._prompts: list[_Prompt] = []
        self._requests: list[ev.ApprovalRequested] = []  # those open, as far as the editor knows
        self._watch: SessionWatch | None = None
        self._reading = False

    async def replay(self) -> None:
        """Send the whole history."""
        watch = await self._subscribe()
        await asyncio.to_thread(self._read, watch, history=True)

    def resume(self) -> None:
        """Follow the live stream, and ask what is waiting to be asked."""
        self._permissions.follow(self._requests, again=True)
        if self._watch and not self._reading:
            self._reading = True
            threading.Thread(target=self._follow, args=(self._watch,), daemon=True).start()

    async def prompt(self, text: str, images: list[str]) -> str:
        self._prompts.append(prompt := _Prompt())
        try:
            async with self._commanding:
                if not await self._answer(prompt, text, images):
                    await self._send(prompt, text, images)
                await self._subscribe()
            self.resume()
            return await prompt.outcome
        finally:
            self._prompts.remove(prompt)

    async def cancel(self) -> None:
        for prompt in (waiting := list(self._prompts)):
            prompt.cancelled = True
        async with self._commanding:
            if not await asyncio.to_thread(self.conversation.abort, "cancelled in the editor"):
                for prompt in waiting:
                    prompt.end("cancelled")

    async def configure(self, changes: Json) -> None:
        async with self._commanding:
            await asyncio.to_thread(self.conversation.configure, changes)
        await self._announce_settings()

    def close(self) -> None:
        self._watch = None
        self._permissions.follow([])
        self._end_all("cancelled")
        self.conversation.client.close()

    async def _answer(self, prompt: _Prompt, text: str, images: list[str]) -> bool:
        """False if there is no question for `text` to answer."""
        if not (question := self._question()):
            return False
        if images or not (response := response_to(question, text)):
            raise InvalidInputError("a question is waiting: answer it in words alone")
        self._requests = [request for request in self._requests if request != question]
        prompt.begun = True
        prompt.begun = await asyncio.to_thread(
            self.conversation.respond, question.approval_id, response
        )
        return prompt.begun

    async def _send(self, prompt: _Prompt, text: str, images: list[str]) -> None:
        self._translator.own_runs.add(prompt.run_id)
        await asyncio.to_thread(
            self.conversation.send,
            text,
            steer=True,
            runId=prompt.run_id,
            attachments={"userImages": images},
            metadata={"source": "acp"},
            mcpServers=self._servers,
        )

    def _question(self) -> ev.ApprovalRequested | None:
        """The one that was asked last, which is the one that a person would be answering."""
        return next((r for r in reversed(self._requests) if r.question is not None), None)

    async def _subscribe(self) -> SessionWatch:
        client, session_id = self.conversation.client, self.conversation.id
        self._watch = self._watch or await asyncio.to_thread(
            SessionWatch, client, session_id, 0, follow=False
        )
        return self._watch

    def _follow(self, watch: SessionWatch) -> None:
        try:
            self._read(watch, history=False)
        except Exception as error:  # the prompts that wait get it, and the next one tries again
            with contextlib.suppress(RuntimeError):  # the editor has gone, and the loop with it
                self._loop.call_soon_threadsafe(self._lost, error)

    def _lost(self, error: Exception) -> None:
        self._reading = False
        if self._watch:
            complain(f"session {self.conversation.id}: {error}")
            self._end_all(error)

    def _read(self, watch: SessionWatch, *, history: bool) -> None:
        while not (history and watch.live):
            if record := watch.next():
                updates = list(self._translator.updates(record, live=not history))
                if updates or not record.event.transient:
                    taking = self._take(record, updates, list(watch.requests.values()), history)
                    asyncio.run_coroutine_threadsafe(taking, self._loop).result()

    async def _take(
        self,
        record: Record,
        updates: list[Any],
        requests: list[ev.ApprovalRequested],
        history: bool,
    ) -> None:
        await self._tell(updates)
        self._requests = requests
        if history:
            return
        self._permissions.follow(requests)
        if isinstance(record.event, SessionUpdated) and record.event.spec:
            before = self.conversation.overview.spec
            await asyncio.to_thread(self.conversation.refresh)
            if self.conversation.overview.spec != before:
                await self._announce_settings()
        for prompt in self._prompts:
            self._advance(prompt, record)

    def _advance(self, prompt: _Prompt, record: Record) -> None:
        match event := record.event:
            case ev.RunStarted() | PromptJoined() if event.run_id == prompt.run_id:
                prompt.begun = True
            case PromptWithdrawn() if event.run_id == prompt.run_id:
                prompt.end("cancelled")
            case ev.RunEnded() if prompt.begun and event.reason in _FAILURES:
                prompt.end(ModelError(event.text))
            case ev.RunEnded() if prompt.begun:
                prompt.end(_STOP_REASONS.get(event.reason, "end_turn"))
            case ev.ApprovalRequested() | ev.ApprovalResolved() if self._question():
                prompt.end("end_turn")

    def _end_all(self, outcome: str | Exception) -> None:
        for prompt in self._prompts:
            prompt.end(outcome)

    async def _announce_settings(self) -> None:
        spec = self.conversation.overview.spec
        options = schema.ConfigOptionUpdate(config_options=[*settings.options(spec)])
        await self._tell([schema.CurrentModeUpdate(current_mode_id=spec.mode), options])

    async def _tell(self, updates: Iterable[Any]) -> None:
        for update in updates:
            await self._editor.session_update(session_id=self.conversation.id, update=update)
