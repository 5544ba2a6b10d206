"""A client's advertised capabilities and its contributions to a session, read as offers."""

import re
from collections.abc import Iterable

import msgspec
from msgspec import structs

from clined.core.capabilities import Offer
from clined.core.errors import UsageError
from clined.core.messages import Json
from clined.protocol.frames import Payload

MAX_OFFERS = 128
MAX_OFFERED_BYTES = 1 << 20

_TOOL_NAME = re.compile(r"[\w-]{1,64}", re.A)
_PATH = {"path": {"type": "string"}}
_COMMANDS = {"commands": {"type": "array", "items": {"type": "string"}, "minItems": 1}}


def _standard(capability: str, name: str, description: str, fields: Json, *, runs: bool) -> Offer:
    schema = {"type": "object", "properties": fields, "required": list(fields)[:1]}
    offer = Offer("tool", name, capability, description, schema, advertised=True)
    if runs:
        return structs.replace(offer, runs_commands=True, follows=("run_commands",))
    return structs.replace(offer, read_only=True)


STANDARD = {
    offer.capability: offer
    for offer in (
        _standard(
            "open-file",
            "open_file",
            "Open a file in the user's editor.",
            _PATH | {"line": {"type": "integer"}},
            runs=False,
        ),
        _standard(
            "reveal-diff",
            "reveal_diff",
            "Show the user a file's changes in their editor.",
            _PATH,
            runs=False,
        ),
        _standard(
            "editor-selection",
            "editor_selection",
            "Get the text that the user has selected in their editor.",
            {},
            runs=False,
        ),
        _standard(
            "shell",
            "client_shell",
            "Run bash commands on the machine of the user who is attached, which need not be the "
            "one you work on. Use it only for what must happen there.",
            _COMMANDS,
            runs=True,
        ),
        _standard(
            "run-build", "run_build", "Build the project on the user's machine.", {}, runs=True
        ),
        _standard("run-tests", "run_tests", "Run the tests on the user's machine.", {}, runs=True),
    )
}


class Capability(Payload):
    name: str
    description: str = ""
    input_schema: Json | None = None
    read_only: bool = False
    command: str | None = None
    lifecycle: Json = {}
    policy_dependencies: tuple[str, ...] = ()


class Contribution(Capability):
    name: str = ""
    kind: str = ""
    capability_name: str = ""
    executor: str = ""


def advertised(capabilities: object) -> list[Offer]:
    """A name that is not a standard one, and has no schema, offers the model nothing."""
    try:
        listed = msgspec.convert(capabilities or [], list[Capability | str])
    except msgspec.ValidationError as error:
        raise UsageError(f"capabilities: {error}") from None
    offers = []
    for entry in (Capability(each) if isinstance(each, str) else each for each in listed):
        if entry.name in STANDARD:
            offers.append(structs.replace(STANDARD[entry.name], command=entry.command))
        elif entry.input_schema is not None:
            offers.append(structs.replace(_tool(entry, entry.name), advertised=True))
    return _bounded(offers)


def contributed(contributions: Iterable[Contribution]) -> list[Offer]:
    offers = []
    for entry in contributions:
        match entry.kind:
            case "tool":
                offers.append(_tool(entry, entry.capability_name))
            case "toolExecutor":
                offers.append(Offer("toolExecutor", entry.executor, entry.capability_name))
            case "hook":
                offers.append(Offer("hook", entry.name, entry.capability_name))
            case "mistakeLimit":
                offers.append(Offer("hook", entry.kind, entry.capability_name))
    return _bounded(offers)


def _tool(entry: Capability, capability: str) -> Offer:
    if not _TOOL_NAME.fullmatch(entry.name):
        raise UsageError(
            f"{entry.name[:80]!r} cannot name a tool: use up to 64 letters, digits, '_' and '-'"
        )
    schema = {"type": "object"} | (entry.input_schema or {})
    if schema["type"] != "object":
        raise UsageError(f"the inputSchema of {entry.name} must describe an object")
    offer = Offer("tool", entry.name, capability, entry.description, schema)
    ends_run = entry.lifecycle.get("completesRun") is True
    return structs.replace(
        offer, read_only=entry.read_only, ends_run=ends_run, follows=entry.policy_dependencies
    )


def _bounded(offers: list[Offer]) -> list[Offer]:
    if len(offers) > MAX_OFFERS or len(msgspec.json.encode(offers)) > MAX_OFFERED_BYTES:
        raise UsageError(f"a client can offer {MAX_OFFERS} capabilities and 1 MiB at most")
    return offers
