"""Offers the team tools. A run without a team sees only the one that forms it."""

import re

from clined.agent.extension import Extension, Tool
from clined.agent.subagents import delegated
from clined.agent.worktrees import changes, commit_work
from clined.core.errors import GitError
from clined.core.events.run import Ending, NoteAdded
from clined.core.events.team import ChangesListed, TeamFormed
from clined.core.teams import inputs, lineage

_COMMAND = re.compile(r"\s*/team(?:\s+|$)", re.I)
_MAX_DIFF_CHARS = 30_000
_NEED_APPROVAL = ("team_spawn_teammate", "team_run_task")  # the rest is bookkeeping

_TOOLS = {
    name: delegated(name, shape, pre_approved=name not in _NEED_APPROVAL)
    for name, shape in inputs.LEAD_TOOLS.items()
}

_ASKED = """\
/team means that the user wants this done by a team, which you lead. Look at the job, split it \
into tasks on the board, spawn a teammate for each part that can go on by itself, and start them \
with team_run_task in async mode. Teammates share your files unless they have a worktree, so give \
them separate ones. You are woken by each report and mail; while you have nothing to do, just end \
your reply. Check their work yourself before you report."""

_MEMBER = """\
You are {name}, in a team led by "lead". Claim a task on the board before you work on it, and \
complete or block it before you stop. If you must wait for someone, say so and stop: mail wakes \
you."""


class Teams(Extension):
    @property
    def _enabled(self) -> bool:
        return self.context.spec.teams and self.context.spec.mode != "yolo"

    def tools(self) -> list[Tool]:
        session = self.context.journal.session
        if not self._enabled:
            return []
        if session.parent_id:
            return [_TOOLS[name] for name in inputs.MEMBER_TOOLS]
        return list(_TOOLS.values()) if session.has_team else [_TOOLS["team_spawn_teammate"]]

    def instructions(self) -> str:
        session = self.context.journal.session
        if not (self._enabled and session.parent_id):
            return ""
        return _MEMBER.format(name=session.metadata.get(lineage.AGENT_ID))

    def run_starting(self) -> Ending | None:
        journal = self.context.journal
        prompt = journal.transcript.prompt
        if journal.session.parent_id or not (command := _COMMAND.match(prompt)):
            return None
        if not self._enabled or not self.context.spec.offers("team_spawn_teammate"):
            cure = "leave out --yolo, and check `teams` in `clined config`"
            return Ending("error", f"/team needs teams, which are off in this run: {cure}.")
        if not prompt[command.end() :]:
            return Ending("error", 'Say what the team is to do: clined "/team TASK".')
        formed = [] if journal.session.has_team else [TeamFormed()]
        journal.stage(*formed, NoteAdded(_ASKED))
        return None

    def run_ending(self, ending: Ending) -> None:
        """Leave the work in a teammate's own worktree ready to merge, and show it to the lead."""
        context, checkout = self.context, self.context.spec.checkout
        metadata = context.journal.session.metadata
        if not checkout or lineage.BRANCH not in metadata:
            return
        try:
            commit_work(context, checkout, f"Work of {metadata.get(lineage.AGENT_ID)}")
            diff = changes(context, checkout, "--stat", "--patch")
        except GitError as error:
            diff = f"The changes could not be committed and listed: {error}"
        shown = lineage.clipped(context.masker.mask(diff), _MAX_DIFF_CHARS)
        context.journal.stage(ChangesListed(shown))
