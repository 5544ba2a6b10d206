"""Tool calls, costs and times, put into words for people."""

import msgspec

from clined.core.events.run import ApprovalRequested
from clined.core.messages import Json, Usage, dollars
from clined.sdk.text import one_line, visible


def commands_of(name: str, input: Json) -> list[str] | None:
    """The commands of a well-formed `run_commands` call."""
    commands = input.get("commands")
    return (
        [str(command) for command in commands]
        if name == "run_commands" and isinstance(commands, list)
        else None
    )


def call_summary(name: str, input: Json) -> str:
    """What a call does, in a few words."""
    if commands := commands_of(name, input):
        return "\n".join(f"$ {command}" for command in commands)
    match name, input:
        case "read_files", {"files": list(files)}:
            return "read " + ", ".join(
                str(f.get("path") if isinstance(f, dict) else f) for f in files
            )
        case "search_codebase", {"queries": list(queries)}:
            return "search " + ", ".join(map(str, queries))
        case "editor", {"path": path}:
            return f"edit {path}"
        case "ask_question", {"question": question}:
            return f"ask: {question}"
    return f"{name} {one_line(msgspec.json.encode(input).decode(), 200)}"


def request_text(request: ApprovalRequested) -> str:
    """All that a person needs to see before answering."""
    if request.question is not None:
        options = (f"\n  {number}. {option}" for number, option in enumerate(request.options, 1))
        return visible(request.question + "".join(options))
    if commands_of(request.name, request.input):
        return visible(call_summary(request.name, request.input))
    fields = (
        f"\n  {key}: {str(value).replace(chr(10), chr(10) + '    ')}"
        for key, value in request.input.items()
    )
    return visible(request.name + "".join(fields))


def response_to(request: ApprovalRequested, line: str) -> Json | None:
    """What a typed line means as an answer to `request`, if anything."""
    line = line.strip()
    if request.question is not None:
        numbered = {str(number): option for number, option in enumerate(request.options, 1)}
        return {"approved": True, "answer": numbered.get(line, line)} if line else None
    word, _, reason = line.partition(" ")
    if word.lower().rstrip(",") in ("n", "no"):
        return {"approved": False, "reason": reason}
    return {"approved": True} if line.lower() in ("y", "yes") else None


def usage_summary(usage: Usage) -> str:
    cached = f" ({usage.cache_read:,} cached)" if usage.cache_read else ""
    cost = (
        "cost unknown" if usage.unpriced and not usage.cost else dollars(usage.cost, usage.unpriced)
    )
    return f"{usage.input:,} tokens in{cached}, {usage.output:,} out, {cost}"


def duration(ms: int) -> str:
    seconds = ms / 1000
    for limit, size, unit in ((60, 1, "s"), (3600, 60, "min"), (48 * 3600, 3600, "h")):
        if seconds < limit:
            return f"{seconds / size:.{1 if seconds < 10 else 0}f} {unit}"
    return f"{seconds / 86400:.0f} days"
