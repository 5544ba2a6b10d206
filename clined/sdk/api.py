"""The names that `clined` exports."""

from clined.agent.providers import Reply, Request
from clined.core.errors import ClinedError, ToolError
from clined.core.events import Record
from clined.core.messages import Text, ToolUse, Usage
from clined.core.spec import ToolPolicy
from clined.sdk.agent import Agent, AgentRuntime, AgentSnapshot
from clined.sdk.callbacks import Approval, Capabilities
from clined.sdk.core import ClineCore
from clined.sdk.lending import ToolContext
from clined.sdk.results import RunResult, SessionInfo, StartResult
from clined.sdk.tools import tool

__all__ = [
    "Agent",
    "AgentRuntime",
    "AgentSnapshot",
    "Approval",
    "Capabilities",
    "ClineCore",
    "ClinedError",
    "Record",
    "Reply",
    "Request",
    "RunResult",
    "SessionInfo",
    "StartResult",
    "Text",
    "ToolContext",
    "ToolError",
    "ToolPolicy",
    "ToolUse",
    "Usage",
    "tool",
]
