"""Puts a run's agent together."""

from clined.agent import providers
from clined.agent.attachments import Attachments
from clined.agent.checkpoints import Checkpoints
from clined.agent.clients.hooks import ClientHooks
from clined.agent.clients.tools import ClientTools
from clined.agent.extension import Context, Extension
from clined.agent.guards.extension import Guards
from clined.agent.guidance import Rules, Skills
from clined.agent.hooks import Hooks
from clined.agent.loop import AgentLoop
from clined.agent.mcp import Mcp
from clined.agent.plugins import Plugins
from clined.agent.subagents import Subagents
from clined.agent.teams import Teams
from clined.agent.tools.builtin import BuiltinTools
from clined.agent.worktrees import Worktrees

# Calls are reviewed in this order, and a later tool replaces an earlier one of the same name.
EXTENSIONS: list[type[Extension]] = [
    Worktrees,  # first: the others read the workspace
    ClientHooks,  # these may waive an approval, which the user's own can then still ask for
    Hooks,  # hooks and plugins may rewrite a call, so guards come after both
    Mcp,
    Rules,
    Skills,
    BuiltinTools,
    Subagents,
    Teams,
    ClientTools,
    Plugins,
    Attachments,
    Guards,
    Checkpoints,
]


def assemble(context: Context) -> AgentLoop:
    provider = providers.load(context.spec.provider).connect(context)
    return AgentLoop(context, provider, [extension(context) for extension in EXTENSIONS])
