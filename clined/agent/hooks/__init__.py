"""Runs the user's hooks. A PreToolUse hook that fails blocks its call; any other is reported."""

import contextlib
import os
import threading
from collections.abc import Iterator

from msgspec import Struct

from clined.agent.extension import Context, Extension, Review, Tool
from clined.agent.guards import sandbox
from clined.agent.hooks import payloads, process
from clined.agent.journal import Cancelled
from clined.core.errors import ClinedError, ConfigError, DeniedError
from clined.core.events.run import Ending, NoteAdded, ToolFinished
from clined.core.messages import Json, ToolUse
from clined.core.spec import Amount
from clined.host import trust
from clined.host.code import PARTING_EVENTS, PARTING_SECONDS, Hook, hooks_in
from clined.host.settings import read_table


class HookSettings(Struct, forbid_unknown_fields=True):
    timeout: Amount = 120


class Hooks(Extension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._hooks: list[Hook] = []
        self._stop: Ending | None = None
        self._watcher: threading.Thread | None = None
        self._closed = False

    def load(self) -> None:
        context, places = self.context, self.context.places
        self._hooks, self._stop = [], None
        if (chosen := context.spec.hooks_dir) and not os.path.isdir(os.path.expanduser(chosen)):
            raise ConfigError(f"there is no hooks folder {chosen}: check --hooks-dir")
        if found := [hook for folder in places.all("hooks") for hook in hooks_in(folder)]:
            trust.require(places, ["hooks"])
            self._timeout = read_table(context.paths, "hooks", HookSettings).timeout
            self._own = places.own("hooks")
            self._hooks = found
        if not self._watcher and any(hook.event in PARTING_EVENTS for hook in found):
            self._watcher = threading.Thread(target=self._part, daemon=True)
            self._watcher.start()

    def run_starting(self) -> Ending | None:
        resumed = self.context.journal.session.reason is not None
        event, key = ("TaskResume", "taskResume") if resumed else ("TaskStart", "taskStart")
        return self._tell(event, {key: {"taskMetadata": {}}})

    def prompted(self, text: str) -> Ending | None:
        prompt = {"prompt": text, "attachments": []}
        return self._tell("UserPromptSubmit", {"userPromptSubmit": prompt})

    def before_tool(self, tool: Tool, use: ToolUse, review: Review) -> None:
        review.ending = review.ending or self._stop
        for hook in self._of("PreToolUse"):
            if review.ending:
                return
            try:
                reply = self._run(hook, payloads.before(ToolUse(use.id, use.name, review.input)))
            except ClinedError as error:
                raise DeniedError(f"Blocked by the hook {hook.path}: {error}") from None
            review.ending = self._cancellation(hook, reply)
            review.needs_approval |= bool(reply.review)
            if reply.override_input is not None:
                review.input = reply.override_input
            if reply.note:
                review.notes.append(_note(hook, reply))

    def after_tool(self, use: ToolUse, result: ToolFinished) -> None:
        if self._hooks:
            self._stop = self._tell("PostToolUse", payloads.after(use, result)) or self._stop

    def run_ending(self, ending: Ending) -> None:
        self._announce(*payloads.ended(ending))

    def close(self) -> None:
        if self._watcher:
            with (changed := self.context.journal.changed):
                self._closed = True
                changed.notify_all()
            self._watcher.join()

    def _part(self) -> None:
        """On a thread of its own: when the hub ends a run, the agent's may be stuck in a call."""
        journal = self.context.journal
        with contextlib.suppress(Cancelled):
            journal.wait(lambda: self._closed)
        if journal.ending:
            self._announce(*payloads.ended(journal.ending))
        if journal.ending or not journal.session.run:
            self._announce("SessionShutdown", {})

    def _of(self, event: str) -> Iterator[Hook]:
        return (hook for hook in self._hooks if hook.event == event)

    def _replies(self, event: str, fields: Json) -> Iterator[tuple[Hook, process.Reply]]:
        for hook in self._of(event):
            try:
                yield hook, self._run(hook, fields)
            except ClinedError as error:
                if not self.context.journal.cancelled:
                    self.context.notice(f"The hook {hook.path} failed: {error}")

    def _tell(self, event: str, fields: Json) -> Ending | None:
        """Run hooks that may add context, or cancel the run."""
        for hook, reply in self._replies(event, fields):
            if reply.note:
                self.context.journal.stage(NoteAdded(self.context.masker.mask(_note(hook, reply))))
            if ending := self._cancellation(hook, reply):
                return ending
        return None

    def _announce(self, event: str, fields: Json) -> None:
        """Run hooks whose replies come too late to matter."""
        list(self._replies(event, fields))

    def _run(self, hook: Hook, fields: Json) -> process.Reply:
        context, journal = self.context, self.context.journal
        command = process.command_for(hook.path)
        if hook.path.parent not in self._own:
            trust.require(context.places, ["hooks"])  # the agent may have edited them since
            if context.spec.sandbox:  # or the files that they run
                command = sandbox.confined(context, command)
        parting = journal.cancelled
        return process.run(
            command,
            payloads.common(context, hook.event) | fields,
            context.spec.cwd,
            context.environment,
            PARTING_SECONDS if parting else self._timeout,
            check=lambda: parting or journal.wait(lambda: True),
        )

    def _cancellation(self, hook: Hook, reply: process.Reply) -> Ending | None:
        text = f"Cancelled by the hook {hook.path}. {reply.error_message or ''}".strip()
        return Ending("aborted", self.context.masker.mask(text)) if reply.cancel else None


def _note(hook: Hook, reply: process.Reply) -> str:
    return f"From the user's {hook.event} hook:\n\n{reply.note}"
