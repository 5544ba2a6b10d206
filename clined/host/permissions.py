"""Works out a run's command policy. One that is malformed is an error, never no policy."""

from collections.abc import Mapping

import msgspec
from msgspec import structs

from clined.core.errors import ConfigError
from clined.core.messages import Json
from clined.core.spec import CommandPolicy, RunSpec
from clined.host import settings, spelling
from clined.host.paths import Paths

VARIABLE = "CLINE_COMMAND_PERMISSIONS"
_FIELD = "command_permissions"


def parse_policy(text: str, source: str) -> CommandPolicy:
    try:
        given = msgspec.json.decode(text.lstrip("\ufeff"))
        return msgspec.convert(spelling.respelled(given, CommandPolicy), CommandPolicy)
    except msgspec.DecodeError as error:
        shape = '{"allow": ["git *"], "deny": ["git push *"], "allowRedirects": false}'
        raise ConfigError(f"{source} is not valid ({error}): write it as {shape}") from None


def with_policy(
    paths: Paths, spec: RunSpec, options: Json, environment: Mapping[str, str]
) -> RunSpec:
    """A policy that is given replaces the one in `spec`, but not clined.toml's `deny` patterns."""
    given = [spec.command_permissions] if _FIELD in options else []
    if (text := environment.get(VARIABLE, "")).strip():
        given.append(parse_policy(text, VARIABLE))
    if not given:
        return spec
    standing = (
        settings.read_table(paths, "run", RunSpec).command_permissions or CommandPolicy()
    ).deny
    policy, *others = {_denying(policy, standing) for policy in given}
    if others:
        raise ConfigError(f"{VARIABLE} and --command-permissions differ: give only one")
    return structs.replace(spec, command_permissions=policy)


def _denying(policy: CommandPolicy | None, globs: tuple[str, ...]) -> CommandPolicy | None:
    if not globs:
        return policy
    policy = policy or CommandPolicy()
    return structs.replace(policy, deny=tuple(dict.fromkeys(policy.deny + globs)))
