"""`clined --acp`: the Agent Client Protocol on standard input and output, for editors."""

import asyncio
import importlib.util
import os
import stat

from clined.cli.flags import run_options
from clined.cli.shared import Invocation
from clined.core.errors import UsageError
from clined.core.messages import Json


def serve(call: Invocation, flags: Json, key: str | None) -> int:
    """Until the editor closes the input. Runs that are open then go on in the hub."""
    if importlib.util.find_spec("acp") is None:
        raise UsageError("--acp needs agent-client-protocol: pip install 'clined[acp]'")
    if not (_can_be_awaited(0) and _can_be_awaited(1)):
        raise UsageError("--acp talks to an editor: its input and output must be pipes or sockets")
    run_options(flags, new_session=False)  # a bad flag ends it now, not each session later
    from clined.cli.acp.agent import EditorAgent

    asyncio.run(EditorAgent(call, flags, key).serve())
    return 0


def _can_be_awaited(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor)
