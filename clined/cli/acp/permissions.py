"""Puts a session's approvals to the editor. Only a choice made there is passed on as an answer."""

import asyncio
from collections.abc import Callable

import acp
from acp import schema

from clined.cli.conversation import Conversation
from clined.cli.shared import complain
from clined.core.errors import ClinedError
from clined.core.events.run import ApprovalRequested


class Permissions:
    def __init__(
        self,
        editor: acp.Client,
        conversation: Conversation,
        describe: Callable[[ApprovalRequested], schema.ToolCallUpdate],
    ) -> None:
        self._editor = editor
        self._conversation = conversation
        self._describe = describe
        self._always: set[str] = set()  # tools
        self._asking: dict[str, asyncio.Task[None]] = {}

    def follow(self, requests: list[ApprovalRequested], *, again: bool = False) -> None:
        """Ask about those that are new, and take back those that were settled elsewhere.

        With `again`, also ask about those that the editor has dismissed.
        """
        wanted = {request.approval_id: request for request in requests if request.question is None}
        for approval_id, task in list(self._asking.items()):
            if approval_id not in wanted or (again and task.done()):
                self._asking.pop(approval_id).cancel()
        for approval_id, request in wanted.items():
            if approval_id not in self._asking:
                self._asking[approval_id] = asyncio.create_task(self._ask(request))

    async def _ask(self, request: ApprovalRequested) -> None:
        try:
            choice = "allow_once" if request.name in self._always else await self._choice(request)
            if choice == "allow_always":
                self._always.add(request.name)
            if choice in ("allow_once", "allow_always", "reject_once"):
                response = {"approved": choice != "reject_once"}
                await asyncio.to_thread(self._conversation.respond, request.approval_id, response)
        except (acp.RequestError, ClinedError, ConnectionError, ValueError) as error:
            complain(f"{request.approval_id} still waits, see `clined approvals`: {error}")

    async def _choice(self, request: ApprovalRequested) -> str | None:
        options = [
            schema.PermissionOption(option_id="allow_once", name="Allow", kind="allow_once"),
            schema.PermissionOption(
                option_id="allow_always", name=f"Always allow {request.name}", kind="allow_always"
            ),
            schema.PermissionOption(option_id="reject_once", name="Deny", kind="reject_once"),
        ]
        reply = await self._editor.request_permission(
            session_id=self._conversation.id, tool_call=self._describe(request), options=options
        )
        return reply.outcome.option_id if isinstance(reply.outcome, schema.AllowedOutcome) else None
