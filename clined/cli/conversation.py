"""A person's hold on one session, from a terminal or an editor. Its methods wait for the hub."""

import contextlib
from typing import Any

import msgspec

from clined.cli.run import submit
from clined.core.errors import ApprovalNotFoundError
from clined.core.ids import new_session_id
from clined.core.messages import Json
from clined.core.spec import RunSpec
from clined.host import environment
from clined.protocol.overview import Overview
from clined.sdk.client import Client

_MODEL_OPTIONS = {"provider", "model"}


class Conversation:
    """A new session is stored only with its first prompt, so opening one leaves nothing behind.

    `options` become a new session's own. In one that exists, they go with each prompt from here.
    """

    def __init__(
        self,
        client: Client,
        session_id: str | None,
        options: Json,
        key: str | None = None,
        *,
        key_for: Json | None = None,
    ) -> None:
        """`key` is for the session's provider or, with `key_for`, for the one that those choose."""
        self.client = client
        self.id = session_id or new_session_id()
        self.exists = session_id is not None
        self._options = options
        self._key = key
        self.overview = self._look(options)
        owner = self._look(key_for, new=True) if key and key_for else self.overview
        self._key_owner = _address(owner.spec)

    def refresh(self) -> None:
        self.overview = self._look(self._options)

    def earlier_prompts(self) -> list[str]:
        """They come from the log, so erasing a session leaves no copy of them."""
        reply = self.client.call("prompt.recent", sessionId=self.id if self.exists else None)
        return list(reply["prompts"])

    def send(self, text: str, *, steer: bool = False, **fields: Any) -> None:
        """With `steer` it joins the open run, if there is one. `fields` are `run.enqueue`'s."""
        self.refresh()
        steer = steer and not text.startswith("/")  # only a run's first prompt can call a workflow
        request = {
            "sessionId": self.id,
            "create": not self.exists,
            "options": self._options,
            "apiKey": self._key if _address(self.overview.spec) == self._key_owner else None,
            "delivery": ("steer" if steer else "queue") if self.overview.busy else None,
        }
        submit(self.client, text, request | fields)
        if not self.exists:
            self.exists, self._options = True, {}

    def configure(self, changes: Json) -> None:
        """Change the session's settings from its next prompt on, or raise and change nothing."""
        displaced = set(changes)
        if changes.keys() & _MODEL_OPTIONS:
            displaced |= _MODEL_OPTIONS
            if "provider" in self._options and "/" not in changes.get("model", "/"):
                changes = {"provider": self._options["provider"]} | changes
        kept = {name: value for name, value in self._options.items() if name not in displaced}
        if self.exists:
            self._call("session.configure", changes)
        options = kept if self.exists else kept | changes
        self.overview, self._options = self._look(options), options

    def respond(self, approval_id: str, response: Json) -> bool:
        """False if someone else answered first."""
        with contextlib.suppress(ApprovalNotFoundError):
            self.client.call(
                "approval.respond", sessionId=self.id, approvalId=approval_id, **response
            )
            return True
        return False

    def abort(self, reason: str) -> bool:
        """End the open run and drop the prompts that wait. False if nothing ran."""
        if not self.exists:
            return False
        reply = self.client.call("run.abort", sessionId=self.id, reason=reason, clearQueue=True)
        return bool(reply["aborted"])

    def _look(self, options: Json, *, new: bool = False) -> Overview:
        return msgspec.convert(self._call("session.overview", options, new=new), Overview)

    def _call(self, command: str, options: Json, *, new: bool = False) -> Json:
        return self.client.call(
            command,
            sessionId=self.id if self.exists and not new else None,
            options=options,
            environment=environment.of_client(),
        )


def _address(spec: RunSpec) -> tuple[str, str | None]:
    """A key goes only to the address that it was given for."""
    return spec.provider, spec.base_url
