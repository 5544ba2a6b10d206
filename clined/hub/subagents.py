"""Carries out `spawn_agent` and `subagent_*`: one child for each call, a few at a time."""

import msgspec
from msgspec import structs

from clined.core.errors import ClinedError
from clined.core.events import Event
from clined.core.events.child import ChildEnded
from clined.core.events.run import ToolFinished, ToolStarted
from clined.core.messages import ToolUse
from clined.core.session import Session
from clined.core.teams import lineage
from clined.hub.children import Children
from clined.hub.service import Service


class Subagents(Service):
    """It needs no recovery: a call gets its child in the commit that makes room for it."""

    def observe(self, session: Session, event: Event) -> None:
        if isinstance(event, ChildEnded) or (isinstance(event, ToolStarted) and event.delegated):
            self._admit(session)

    def _admit(self, parent: Session) -> None:
        if (run := parent.run) is None:
            return
        for call in list(run.calls.values()):
            own = (c for c in parent.children.values() if c.parent_run_id == run.id)
            served = {child.call_id for child in own if child.call_id}
            if len(served) >= lineage.MAX_SUBAGENTS:
                return
            if call.state == "delegated" and _is_errand(call.use) and call.use.id not in served:
                try:
                    self._launch(parent, call.use)
                except (ClinedError, msgspec.ValidationError) as error:
                    refusal = ToolFinished(call.use.id, call.use.name, error=str(error))
                    self.hub.sessions.record(parent.id, refusal)

    def _launch(self, parent: Session, use: ToolUse) -> None:
        assert parent.run
        errand = msgspec.convert({"task": use.input.get("prompt")} | use.input, lineage.Errand)
        # A root's sub-agents may have sub-agents, and those may not.
        spec = structs.replace(
            lineage.inherited(parent.run), teams=False, spawn_agent=parent.parent_id is None
        )
        if errand.tools is not None:
            spec = lineage.restricted(spec, errand.tools)
        name = use.name.removeprefix(lineage.DEFINED_PREFIX)
        if use.name == lineage.SPAWN_AGENT:
            name = "agent " + lineage.errand_id("agent", parent.id, parent.run.id, use.id)[-5:]
        child = lineage.Child(name, errand.system_prompt, spec)
        self.hub.service(Children).launch(parent, child, errand.task, key=use.id, call_id=use.id)


def _is_errand(use: ToolUse) -> bool:
    return use.name == lineage.SPAWN_AGENT or use.name.startswith(lineage.DEFINED_PREFIX)
