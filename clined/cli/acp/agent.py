"""The methods that an editor calls. Each of its sessions has a connection to the hub."""

import asyncio
import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, cast

import acp
from acp import schema

from clined import __version__
from clined.cli.acp import settings
from clined.cli.acp.content import prompt_of
from clined.cli.acp.session import EditorSession
from clined.cli.conversation import Conversation
from clined.cli.flags import run_options
from clined.cli.shared import Invocation, complain
from clined.core.errors import ClinedError, MissingKeyError, SessionNotFoundError, UsageError
from clined.core.messages import Json

_LISTED = 200  # the newest sessions
_CODES = ((MissingKeyError, -32000), (SessionNotFoundError, -32002), (UsageError, -32602))
_INTERNAL = -32603


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    """An error keeps its own words, which are all that most editors show."""
    try:
        yield
    except ClinedError as error:
        code = next((code for kind, code in _CODES if isinstance(error, kind)), _INTERNAL)
        raise acp.RequestError(code, str(error), {"code": error.code}) from None


class EditorAgent:
    def __init__(self, call: Invocation, flags: Json, key: str | None) -> None:
        self._call = call
        self._flags = flags
        self._key = key or os.environ.get("CLINE_API_KEY") or None
        self._sessions: dict[str, EditorSession] = {}

    async def serve(self) -> None:
        try:
            await acp.run_agent(cast(acp.Agent, self))
        finally:
            for session in self._sessions.values():
                session.close()

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="clined", version=__version__),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities()
                ),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _reported():
            options = self._new_options(cwd)
            session = await self._open(None, options, options, mcp_servers)
        return schema.NewSessionResponse(session_id=session.conversation.id, **_state(session))

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _reported():
            own = run_options(self._flags | {"worktree": None}, new_session=False)
            session = await self._open(session_id, own, self._new_options(cwd), mcp_servers)
            await session.replay()
        # An editor may refuse requests about a session until it has this reply.
        cast(asyncio.Task[Any], asyncio.current_task()).add_done_callback(
            lambda _: session.resume()
        )
        return schema.LoadSessionResponse(**_state(session))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        def newest() -> list[Json]:
            with self._call.connect() as client:
                return list(
                    client.call("session.history", limit=_LISTED, rootOnly=True)["sessions"]
                )

        with _reported():
            rows = await asyncio.to_thread(newest)
        return schema.ListSessionsResponse(
            sessions=[
                schema.SessionInfo(
                    session_id=row["sessionId"],
                    cwd=row["cwd"],
                    title=row["title"],
                    updated_at=row["updatedAt"],
                )
                for row in rows
                if cwd is None or row["cwd"] in (cwd, os.path.realpath(cwd))
            ]
        )

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _reported():
            reason: Any = await self._session(session_id).prompt(*prompt_of(prompt))
        return schema.PromptResponse(stop_reason=reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        try:
            await self._session(session_id).cancel()
        except ClinedError as error:  # a notification has no reply
            complain(str(error))

    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        await self.set_config_option("mode", session_id, mode_id)
        return schema.SetSessionModeResponse()

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        with _reported():
            session = self._session(session_id)
            await session.configure(settings.change(config_id, value))
        options = settings.options(session.conversation.overview.spec)
        return schema.SetSessionConfigOptionResponse(config_options=[*options])

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise SessionNotFoundError(f"session {session_id[:120]!r} is not open: load it first")
        return self._sessions[session_id]

    def _new_options(self, cwd: str) -> Json:
        """Tools ask first, unless a flag says otherwise: an editor has a person in front of it."""
        flags = self._flags
        if not os.path.isabs(cwd):
            raise UsageError(f"cwd must be an absolute path, not {cwd!r}")
        defaults: Json = {"cwd": cwd, "auto_approve": flags["yolo"]}
        if flags["provider"] is None:
            defaults["provider"] = os.environ.get("CLINE_PROVIDER") or None
            defaults["model"] = os.environ.get("CLINE_MODEL") or None
        filled = {name: value for name, value in defaults.items() if flags[name] is None}
        return run_options(flags | filled, new_session=True)

    async def _open(
        self, session_id: str | None, options: Json, if_new: Json, mcp_servers: Sequence[Any] | None
    ) -> EditorSession:
        def connect() -> Conversation:
            with contextlib.ExitStack() as undo:
                client = undo.enter_context(self._call.connect(start=True, clientType="clined-acp"))
                if session_id and client.resolve(session_id) != session_id:
                    raise SessionNotFoundError(f"{session_id!r} is not a session's whole id")
                conversation = Conversation(client, session_id, options, self._key, key_for=if_new)
                undo.pop_all()
            return conversation

        servers = settings.mcp_entries(mcp_servers or (), remote=self._call.is_remote)
        session = EditorSession(self._editor, await asyncio.to_thread(connect), servers)
        if earlier := self._sessions.get(session.conversation.id):
            earlier.close()
        self._sessions[session.conversation.id] = session
        return session


def _state(session: EditorSession) -> dict[str, Any]:
    spec = session.conversation.overview.spec
    return {"modes": settings.modes(spec), "config_options": settings.options(spec)}
