"""What a child may do, which is never more than its parent may, and what it reports back."""

from msgspec import Struct, structs

from clined.core.capabilities import Offer
from clined.core.errors import ToolError
from clined.core.events.child import ChildEnded
from clined.core.events.clients import CapabilitiesOffered
from clined.core.events.run import Ending, ToolFinished
from clined.core.run import Run
from clined.core.session import Session
from clined.core.spec import RunSpec, ToolPolicy
from clined.core.teams.inputs import SpawnAgent

MAX_SUBAGENTS = 8  # at once, for one parent; more wait their turn
MAX_REPORT_CHARS = 50_000

SPAWN_AGENT = "spawn_agent"
DEFINED_PREFIX = "subagent_"

# The keys of a child's metadata.
AGENT_ID, ROLE, BRANCH, ROOT = "agentId", "rolePrompt", "ownBranch", "rootSessionId"
MESSENGER = "hub:children"  # the client id of the prompts by which agents wake one another


class Errand(SpawnAgent):
    """A sub-agent's call as the hub gets it, with what its definition adds."""

    tools: list[str] | None = None


class Child(Struct, frozen=True):
    name: str
    role: str
    spec: RunSpec
    metadata: dict[str, str] = {}


def root_of(session: Session) -> str:
    return str(session.metadata.get(ROOT, session.parent_id)) if session.parent_id else session.id


def errand_id(prefix: str, parent_id: str, run_id: str, key: str) -> str:
    """The same errand gets the same id in any hub, so none can be started under a second."""
    import hashlib  # it loads OpenSSL, which a run without children need not pay for

    digest = hashlib.blake2b(f"{parent_id}:{run_id}:{key}".encode(), digest_size=8)
    return f"{prefix}_{digest.hexdigest()}"


def overspent(run: Run) -> Ending | None:
    """The ending of the children of a run that has used up its budget."""
    if run.spec.max_cost is None or run.cost < run.spec.max_cost:
        return None
    return Ending("max_cost", f"The shared budget of ${run.spec.max_cost:g} is spent (--max-cost).")


def inherited(run: Run) -> RunSpec:
    """All of the parent's settings. It needs no timeout, as it ends with the parent's run."""
    if ending := overspent(run):
        raise ToolError(ending.text)
    left = run.spec.max_cost and run.spec.max_cost - run.cost
    return structs.replace(run.spec, timeout=None, max_cost=left)


def restricted(spec: RunSpec, tools: list[str]) -> RunSpec:
    """`spec` with only those of `tools` that it offers, each under the same need for approval."""
    policies = {
        name: ToolPolicy(name in tools and spec.offers(name), not spec.needs_approval(name))
        for name in (*spec.tool_policies, *tools)
    }
    others = ToolPolicy(False, not spec.needs_approval("*"))
    return structs.replace(spec, tool_policies=policies | {"*": others})


def loans(parent: Session, child: Session) -> list[CapabilitiesOffered]:
    """A client's hooks and executors around the parent's tool calls hold for the child's too."""
    events = []
    for client in sorted(parent.offers.keys() | child.offers.keys()):
        kept = tuple(offer for offer in parent.offers.get(client, ()) if _guards(offer))
        if kept != child.offers.get(client, ()):
            events.append(CapabilitiesOffered(client, kept))
    return events


def _guards(offer: Offer) -> bool:
    if offer.kind == "hook":
        return offer.name in ("beforeTool", "afterTool")
    return offer.kind == "toolExecutor"


def clipped(text: str, limit: int = MAX_REPORT_CHARS) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[... {len(text) - limit:,} characters left out]"


def report(call_id: str, tool: str, end: ChildEnded) -> ToolFinished:
    """The result of the call that a sub-agent was started by."""
    usage = {"inputTokens": end.usage.input, "outputTokens": end.usage.output}
    output = {
        "text": end.text,
        "iterations": end.turns,
        "finishReason": end.reason,
        "usage": usage | {"totalCost": end.usage.cost},
        "sessionId": end.child_id,
    }
    if end.reason == "completed":
        return ToolFinished(call_id, tool, output)
    cause = f"The sub-agent did not finish ({end.reason}): {end.text}"
    return ToolFinished(call_id, tool, output | {"text": ""}, cause)
