"""What a command runs in its turn: `sh -c`, `env`, `xargs`, `find -exec` and their kind."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from clined.agent.guards.words import MANY, NAME, ONE, Words, known, shown, unjudgeable


@dataclass(frozen=True)
class Runs:
    words: Words


@dataclass(frozen=True)
class Evaluates:
    script: str


@dataclass(frozen=True)
class Sets:
    assignment: str


@dataclass(frozen=True)
class Hides:
    """It runs commands that cannot be seen from here."""


Effect = Runs | Evaluates | Sets | Hides

# For each wrapper: its options that take no value, and those that take one.
_WRAPPERS = {
    "builtin": ("", ""),
    "command": ("-p", ""),
    "env": ("-i|-|--ignore-environment", "-u|--unset|-C|--chdir"),
    "exec": ("-c", ""),
    "nice": (r"-\d+", "-n|--adjustment"),
    "nohup": ("", ""),
    "setsid": ("-[fw]+|--fork|--wait", ""),
    "stdbuf": ("", "-i|-o|-e"),
    "sudo": ("-[nEH]+", "-u|-g|--user"),
    "time": ("-p", ""),
    "timeout": ("-v|--foreground|--preserve-status", "-k|-s|--kill-after|--signal"),
    "xargs": ("-[0rtx]+|--null|--no-run-if-empty", "-I|-n|-P|-L|-d|--max-args|--max-procs"),
}
_NUMERIC = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_SHELLS = {"sh", "bash", "dash"}
_SHELL_OPTIONS = r"(?:[-+][euxvf]+ |[-+][euxvf]*o (?:pipefail|errexit|nounset|xtrace) )*"
_HIDING = {
    *(".", "source", "zsh", "ksh", "mksh", "ash", "rbash", "fish", "csh", "tcsh", "busybox"),
    *("su", "doas", "pkexec", "runuser", "setpriv", "sg", "chroot", "unshare", "nsenter", "bwrap"),
    *("watch", "flock", "parallel", "script", "strace", "ltrace", "ionice", "chrt", "taskset"),
    *("prlimit", "setarch", "systemd-run", "at", "batch", "fakeroot"),
}
# They change what later words mean, or evaluate their arguments. A keyword here was misread.
_UNJUDGEABLE = {
    *("alias", "bind", "compgen", "complete", "declare", "enable", "fc", "getopts", "hash", "jobs"),
    *("let", "mapfile", "readarray", "readonly", "shopt", "trap", "typeset", "history", "coproc"),
    *("!", "{", "}", "if", "then", "elif", "else", "fi", "for", "select", "while", "until", "do"),
    *("done", "case", "esac", "function"),
}


def effects(words: Words) -> Iterator[Effect]:
    """Raises `DeniedError` if they cannot be told."""
    name, arguments = words[0].rpartition("/")[2], words[1:]
    if not known(words[0]) or "=" in name or words[0] in _UNJUDGEABLE:
        raise unjudgeable(shown(" ".join(words)))
    if name in _HIDING:
        yield Hides()
    elif name in _SHELLS:
        yield _shell(arguments)
    elif name == "eval":
        script = " ".join(arguments)
        yield Evaluates(script) if known(script) and script[:1] != "-" else Hides()
    elif name == "find":
        yield from _find(arguments)
    elif name in _WRAPPERS and words[:2] not in (["command", "-v"], ["command", "-V"]):
        yield from _wrapped(name, arguments)
    elif name in ("export", "local", "read", "unset"):
        for argument in arguments:
            if re.match(f"{NAME}(=|\\Z)", argument):
                yield Sets(argument if "=" in argument else f"{argument}={ONE}")
            elif (name, argument) != ("read", "-r"):
                raise unjudgeable(shown(" ".join(words)))
    elif _may_evaluate(name, arguments):
        raise unjudgeable(shown(" ".join(words)))


def _shell(arguments: Words) -> Effect:
    for place, argument in enumerate(arguments[:-1]):
        if re.fullmatch("-[euxv]*c[euxv]*", argument):
            script, options = arguments[place + 1], "".join(f"{a} " for a in arguments[:place])
            plain = re.fullmatch(_SHELL_OPTIONS, options) and script[:1] not in "-+"
            return Evaluates(script) if plain and known(script) else Hides()
    return Hides()


def _wrapped(name: str, arguments: Words) -> Iterator[Effect]:
    flags, valued = _WRAPPERS[name]
    rest, values = list(arguments), {}
    while rest and rest[0].startswith("-") and (option := rest.pop(0)) != "--":
        if valued and (found := re.fullmatch(f"({valued})(.*)", option, re.S)):
            values[found[1]] = found[2] or (rest.pop(0) if rest else "")
        elif not re.fullmatch(flags, option):
            raise unjudgeable(f"The option {shown(option)} of {name}")
    if name == "timeout" and rest:
        values["duration"] = rest.pop(0)
    while name in ("env", "sudo") and rest and "=" in rest[0] and MANY not in rest[0]:
        yield Sets(rest.pop(0))
    if not all(map(known, values.values())):
        raise unjudgeable(f"An option of {name} that is worked out at run time")
    if name == "xargs":
        rest = rest or ["echo"]
        if mark := values.get("-I"):
            rest = [word.replace(mark, ONE) for word in rest]
        if not mark or values.keys() & {"-n", "-L", "--max-args"}:  # these cancel -I
            rest.append(MANY)
    if rest:
        yield Runs(rest)


def _find(arguments: Words) -> Iterator[Effect]:
    for place, argument in enumerate(arguments):
        # It could turn out to be `-exec`, or the `;` that ends one.
        later = (word in (";", "+") or not known(word) for word in arguments[place + 1 :])
        if MANY in argument or (not known(argument) and any(later)):
            raise unjudgeable("An argument of find that is worked out at run time")
        if argument in ("-exec", "-execdir", "-ok", "-okdir"):
            command: Words = []
            for word in arguments[place + 1 :]:
                if word == ";" or (word == "+" and command[-1:] == [MANY]):
                    break
                command.append(MANY if word == "{}" else word.replace("{}", ONE))
            if command:
                yield Runs(command)


def _may_evaluate(name: str, arguments: Words) -> bool:
    """Whether a builtin could be given a variable's name: bash runs what its subscript holds."""
    pairs = list(itertools.pairwise(arguments))
    if name == "[[":
        operands = [other for a, b in pairs for one, other in ((a, b), (b, a)) if one in _NUMERIC]
        return "-v" in arguments or not all(map(str.isdigit, operands))
    if name in ("test", "["):
        return MANY in "".join(arguments) or any(
            (left == "-v" or not known(left)) and ("[" in right or not known(right))
            for left, right in pairs
        )
    if name == "printf":
        return bool(arguments and re.match(f"-v|-?[{ONE}{MANY}]", arguments[0]))
    if name == "wait":
        return any(not word.isdigit() for word in arguments)
    if name == "set":
        return not re.fullmatch(_SHELL_OPTIONS, "".join(f"{word} " for word in arguments))
    return False
