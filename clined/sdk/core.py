"""`ClineCore`: sessions, built-in tools, approvals and schedules, on any backend.

Its methods block, and any thread may call them. `clined.sdk.aio` has the same for asyncio.
"""

import builtins
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from clined.core.errors import ClinedError, SessionNotFoundError, UsageError
from clined.core.events.run import ApprovalRequested
from clined.core.ids import new_id, new_session_id
from clined.core.messages import Json, Usage
from clined.host import environment
from clined.host.paths import Paths
from clined.protocol import offers
from clined.sdk.backends import Backend, open_backend
from clined.sdk.callbacks import Capabilities, Listener, Listeners, Policies, Runner, logger
from clined.sdk.client import Client
from clined.sdk.follower import Follower
from clined.sdk.remote import open_remote
from clined.sdk.results import RunResult, SessionInfo, StartResult
from clined.sdk.schedules import Schedules
from clined.sdk.tools import FunctionTool, as_tool

if TYPE_CHECKING:
    from clined.sdk.aio import AsyncCore

Delivery = Literal["queue", "steer"]


class ClineCore(contextlib.AbstractContextManager["ClineCore"]):
    def __init__(self, client: Client, capabilities: Capabilities, policies: Policies) -> None:
        self.client = client  # for the commands that have no method here
        self.runner = Runner()
        self.schedules = Schedules(client, self._options)
        self._capabilities, self._policies = capabilities, policies
        self._listeners = Listeners(self.runner)
        self._follower = Follower(client, self._listeners, self._decide)
        self._own: dict[str, str | None] = {}  # the sessions that it prompts, and their keys

    @classmethod
    def create(
        cls,
        client_name: str = "clined-sdk",
        backend_mode: Backend = "auto",
        capabilities: Capabilities | None = None,
        *,
        tool_policies: Policies | None = None,
        url: str | None = None,
        token: str | None = None,
        home: str | Path | None = None,
        data_dir: str | Path | None = None,
    ) -> Self:
        """Connect. `url` and `token` are for `remote`; `home` and `data_dir`, for the others."""
        if backend_mode not in get_args(Backend):
            raise UsageError(f"backend_mode must be one of {', '.join(get_args(Backend))}")
        if url is not None and backend_mode not in ("auto", "remote"):
            raise UsageError(f"a url is for backend_mode 'remote', not {backend_mode!r}")
        lent = capabilities or Capabilities()
        tools = [as_tool(function) for function in lent.tools]
        tools += [FunctionTool(function, name) for name, function in lent.offers.items()]
        declared = [each.declaration() for each in tools]
        offers.advertised(declared)
        if url is not None or backend_mode == "remote":
            ends = open_remote(url, token)
        else:
            paths = Paths(home, data_dir)
            ends = open_backend(paths, backend_mode, start=True, on_notice=logger.warning)
        client = Client(
            *ends,
            name=client_name,
            on_notice=logger.warning,
            registration={"capabilities": declared},
        )
        core = cls(client, lent, tool_policies or {})
        core._lend(None, tools, prefix="")
        return core

    def __exit__(self, *problem: object) -> None:
        self.dispose()

    async def __aenter__(self) -> "AsyncCore":
        return self.aio

    async def __aexit__(self, *problem: object) -> None:
        await self.aio.dispose()

    @property
    def aio(self) -> "AsyncCore":
        """The same methods as coroutines, for the running event loop."""
        from clined.sdk.aio import AsyncCore

        return AsyncCore(self)

    def start(
        self,
        /,
        prompt: str | None = None,
        *,
        tools: Sequence[Callable[..., Any]] = (),
        tool_policies: Policies | None = None,
        session_id: str | None = None,
        initial_messages: Sequence[Json] = (),
        metadata: Json | None = None,
        api_key: str | None = None,
        **options: Any,
    ) -> StartResult:
        """Create a session and, with a `prompt`, wait for its first run.

        `options` are a run's settings, such as `provider`, `model`, `cwd`, `mode` or `max_cost`.
        """
        session_id = session_id or new_session_id()
        policies = {**self._policies, **(tool_policies or {})}
        own = [as_tool(function) for function in tools]
        contributions = [
            each.declaration() | {"kind": "tool", "capabilityName": f"custom_tool.{each.name}"}
            for each in own
        ]
        self._follower.follow(session_id)
        try:
            self.client.call(
                "session.create",
                sessionId=session_id,
                options=self._capabilities.options(policies, self._options(options)),
                environment=environment.of_client(),
                metadata={"source": "sdk", "interactive": False} | (metadata or {}),
                initialMessages=initial_messages,
                runtimeOptions={"clientContributions": contributions},
            )
        except UsageError:
            if session_id not in self._own:
                self._follower.forget(session_id)
            raise
        self._lend(session_id, own, prefix="custom_tool.")
        self._own[session_id] = api_key
        result = None if prompt is None else self.send(session_id, prompt)
        stored = self.client.call("session.files", sessionId=session_id)
        path = Path(stored["snapshotPath"])
        return StartResult(session_id, SessionInfo.of(stored["session"]), path, path, result)

    def send(
        self, /, session_id: str, prompt: str, *, delivery: Delivery = "queue", **options: Any
    ) -> RunResult:
        """Run a prompt, and wait for its end. With `steer` it joins the open run, if any."""
        outcome = self._follower.expect(session_id, run_id := new_id("run"))
        try:
            self._submit(session_id, run_id, prompt, delivery, options)
            return outcome.result()
        finally:
            self._follower.abandon(session_id, run_id)

    def enqueue(
        self, /, session_id: str, prompt: str, *, delivery: Delivery = "queue", **options: Any
    ) -> str:
        """Like `send`, but it returns the run's id as soon as the prompt is on disk."""
        self._submit(session_id, run_id := new_id("run"), prompt, delivery, options)
        return run_id

    def subscribe(self, listener: Listener, session_id: str | None = None) -> Callable[[], None]:
        """Hear one session's events, or those of all that it prompts. Returns what ends that."""
        if session_id:
            self._follower.follow(session_id)
        return self._listeners.add(listener, session_id)

    def list(self, limit: int = 200) -> builtins.list[SessionInfo]:
        """The newest sessions, without sub-agents and teammates."""
        found = self.client.call("session.list", limit=limit, rootOnly=True)["sessions"]
        return [SessionInfo.of(record) for record in found]

    def get(self, session_id: str) -> SessionInfo | None:
        with contextlib.suppress(SessionNotFoundError):
            return self._info(session_id)
        return None

    def read_messages(self, session_id: str) -> builtins.list[Json]:
        """The conversation in Cline's shape, which `initial_messages` and `Agent.restore` take."""
        return builtins.list(self.client.call("session.messages", sessionId=session_id)["messages"])

    def get_accumulated_usage(self, session_id: str) -> Usage:
        """Of all the session's runs, sub-agents and teammates."""
        return self._info(session_id).usage

    def abort(self, session_id: str, reason: str | None = None) -> bool:
        """End the open run and drop the prompts that wait. False if there were none."""
        reply = self.client.call("run.abort", sessionId=session_id, reason=reason, clearQueue=True)
        return bool(reply["aborted"])

    def stop(self, session_id: str) -> None:
        """Abort, and stop following the session. It keeps its history, and can be sent to again."""
        self.abort(session_id)
        self.client.call("session.detach", sessionId=session_id)
        self._follower.forget(session_id)

    def delete(self, session_id: str) -> bool:
        """Erase a session from the log. False if there is none."""
        deleted = self.client.call("session.delete", sessionId=session_id)["deleted"]
        self._own.pop(session_id, None)
        self.client.lender.handlers.pop(session_id, None)
        return bool(deleted)

    def dispose(self) -> None:
        """Disconnect. Runs on a hub go on; those of the `local` backend are interrupted."""
        self.client.close()

    def _info(self, session_id: str) -> SessionInfo:
        return SessionInfo.of(self.client.call("session.get", sessionId=session_id)["session"])

    def _submit(
        self, session_id: str, run_id: str, prompt: str, delivery: Delivery, options: Json
    ) -> None:
        self.client.call("session.attach", sessionId=session_id)
        api_key = options.pop("api_key", None) or self._own.get(session_id)
        self._own.setdefault(session_id, None)
        self._follower.follow(session_id)
        self.client.call(
            "run.enqueue",
            sessionId=session_id,
            runId=run_id,
            prompt=prompt,
            delivery=delivery,
            options=self._options(options, new=False),
            environment=environment.of_client(),
            apiKey=api_key,
        )

    def _options(self, given: Json, *, new: bool = True) -> Json:
        """Only a hub on this machine gets this process's directory and umask."""
        options = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in given.items()
            if value is not None
        }
        if not self.client.is_remote:
            options = {"umask": environment.umask()} | ({"cwd": "."} if new else {}) | options
            for name in options.keys() & {"cwd", "workspace"}:
                options[name] = os.path.realpath(os.path.expanduser(options[name]))
        return ({"workspace": options["cwd"]} if "cwd" in options else {}) | options

    def _lend(
        self, session_id: str | None, tools: Sequence[FunctionTool[..., Any]], prefix: str
    ) -> None:
        self.client.lender.handlers[session_id] = {
            prefix + each.name: functools.partial(each.serve, self.runner) for each in tools
        }

    def _decide(self, session_id: str, request: ApprovalRequested) -> None:
        def answer() -> None:
            approved, text = self._capabilities.verdict(self.runner, session_id, request)
            verdict = {"approvalId": request.approval_id, "approved": approved, "reason": text}
            with contextlib.suppress(ClinedError):  # someone else was first, or the run is over
                self.client.call("approval.respond", sessionId=session_id, **verdict)

        if session_id in self._own and self._capabilities.takes(request):
            threading.Thread(target=answer, daemon=True).start()
