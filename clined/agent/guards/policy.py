"""Judges a command line against a `CommandPolicy`. It passes only if all that is in it does."""

import re

from clined.agent.guards import wrappers
from clined.agent.guards.syntax import Script
from clined.agent.guards.words import NAME, Words, matches, shown, unjudgeable
from clined.core.errors import DeniedError
from clined.core.spec import CommandPolicy

MAX_CHARS = 100_000
_MAX_WRAPPED = 200

# Variables through which an allowed program, or the shell itself, can be made to run another.
_STEERING = re.compile(
    r"PATH|HOME|ENV|IFS|SHELL|SHELLOPTS|PS\d|CDPATH|POSIXLY_CORRECT|(GLOB|EXEC)IGNORE|XDG_\w+"
    r"|(BASH|LD_|GIT_|SSH_|SUDO_|LESS|GCONV_|RIPGREP_|PERL5|TAR_)\w*|(?i:npm_config_\w*)"
    r"|\w*(PAGER|EDITOR|VISUAL|BROWSER|COMMAND|WRAPPER|RUNNER)|CC|CXX|MAKE\w*|GOFLAGS|RUBYOPT"
    r"|NODE_OPTIONS|JAVA_TOOL_OPTIONS|PYTHON(HOME|STARTUP|WARNINGS|BREAKPOINT)"
    r"|S?RANDOM|OPTIND|SECONDS|HISTCMD|MAILCHECK|LINENO|PIPESTATUS|DIRSTACK|GROUPS|FUNCNAME"
)


def check(policy: CommandPolicy, command: str) -> None:
    """Raises `DeniedError`, with the reason, unless `command` may run."""
    try:
        if len(command) > MAX_CHARS:
            raise unjudgeable(f"A command of over {MAX_CHARS:,} characters")
        try:
            _Judge(policy).script(command)
        except RecursionError:
            raise unjudgeable("A command nested this deeply") from None
    except DeniedError as error:
        raise DeniedError(f"The command policy refused {shown(command)}: {error}") from None


class _Judge:
    def __init__(self, policy: CommandPolicy) -> None:
        self._policy = policy
        self._wrapped = 0

    def script(self, text: str) -> None:
        script = Script(text)
        if script.redirects and not self._policy.allow_redirects:
            raise DeniedError(f"Redirects such as {shown(script.redirects[0])} are not allowed.")
        for assignment in script.variables:
            self._assignment(assignment)
        for words in script.commands:
            self._command(words)

    def _command(self, words: Words) -> None:
        line = " ".join(words)
        for spelling in {line, " ".join([words[0].rpartition("/")[2], *words[1:]])}:
            self._refuse_denied(spelling)
        allow = self._policy.allow
        allowing = [glob for glob in allow or () if _covers(glob, line)]
        if allow is not None and not allowing:
            raise DeniedError(f"{shown(line)} is not on the allow list.")
        for effect in wrappers.effects(words):
            self._wrapped += not isinstance(effect, wrappers.Sets)
            if self._wrapped > _MAX_WRAPPED:
                raise unjudgeable("A command with this many wrappers")
            match effect:
                case wrappers.Runs():
                    self._command(effect.words)
                case wrappers.Evaluates():
                    self.script(effect.script)
                case wrappers.Sets():
                    self._assignment(effect.assignment)
                case wrappers.Hides() if not any(re.match(r"\S+ [^*?-]", g) for g in allowing):
                    raise DeniedError(
                        f"{shown(line)} runs commands that cannot be seen, and no allow pattern "
                        "names it with its first argument."
                    )

    def _assignment(self, assignment: str) -> None:
        name = assignment.partition("=")[0]
        if not re.fullmatch(NAME, name):
            raise unjudgeable(shown(assignment))
        naming = (glob for glob in self._policy.allow or () if glob.startswith(f"{name}="))
        if _STEERING.fullmatch(name) and not any(matches(glob, assignment) for glob in naming):
            raise DeniedError(f"Setting {name} can change what runs, and is not on the allow list.")

    def _refuse_denied(self, line: str) -> None:
        for glob in self._policy.deny:
            if _covers(glob, line, possibly=True):
                verb = "matches" if _covers(glob, line) else "could match"
                raise DeniedError(f"{shown(line)} {verb} the deny pattern `{glob}`.")


def _covers(glob: str, line: str, *, possibly: bool = False) -> bool:
    """`git push *` also covers a bare `git push`."""
    globs = {glob.strip(), glob.strip().removesuffix(" *")}
    return any(matches(each, line, possibly=possibly) for each in globs)
