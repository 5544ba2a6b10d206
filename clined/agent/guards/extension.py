"""Tells the model its limits, and refuses a command or an edit before a person is asked."""

import msgspec

from clined.agent.extension import Context, Extension, Review, Tool
from clined.agent.guards import sandbox
from clined.agent.guards.access import Access
from clined.agent.stored_secrets import stored_secrets
from clined.core.errors import DeniedError
from clined.core.events.run import Ending
from clined.core.messages import ToolUse
from clined.core.spec import RunSpec


def check_commands(spec: RunSpec, commands: list[str]) -> None:
    """Raises `DeniedError` unless the policy lets every one of them run."""
    if spec.command_permissions:
        from clined.agent.guards.policy import check

        for command in commands:
            check(spec.command_permissions, command)


class Guards(Extension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        context.masker.add(stored_secrets(context.paths))

    def run_starting(self) -> Ending | None:
        spec = self.context.spec
        if not spec.confined or not (obstacle := sandbox.obstacle(self.context)):
            return None
        if spec.sandbox:
            return Ending("misconfigured", f"--sandbox needs bubblewrap, and {obstacle}.")
        self.context.notice(f"Plan mode offers no commands: {obstacle}.")
        return None

    def instructions(self) -> str:
        spec, lines = self.context.spec, []
        if spec.add_dirs:
            lines.append(f"Beside the workspace, you may work in: {', '.join(spec.add_dirs)}.")
        if spec.confined and sandbox.obstacle(self.context):
            return " ".join([*lines, "You cannot run commands in this session."])
        if spec.confined:
            places = "$TMPDIR" if spec.mode == "plan" else "the folders you work in and $TMPDIR"
            network = "" if spec.sandbox_network else " They have no network."
            lines.append(
                f"Commands run in a sandbox, and can write only in {places}. Each has its own "
                f"empty /tmp, and sees no process but its own.{network}"
            )
        if policy := spec.command_permissions:
            lines.append(
                "Every command in a command line, `cd` and wrappers included, must pass this "
                f"policy, so keep them plain: {msgspec.json.encode(policy).decode()}"
            )
        return " ".join(lines)

    def before_tool(self, tool: Tool, use: ToolUse, review: Review) -> None:
        if use.name == "editor" and review.needs_approval:
            Access(self.context).writable(str(review.input.get("path")))
        if use.name == "run_commands" and self.context.spec.command_permissions:
            try:  # the tool may be a client's, with a schema of its own
                commands = msgspec.convert(review.input.get("commands"), list[str])
            except msgspec.ValidationError:
                raise DeniedError("The command policy can judge only a list of strings.") from None
            check_commands(self.context.spec, commands)
