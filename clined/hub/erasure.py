"""Takes sessions out of the log, with their descendants.

A session's work is ended first, and its children go before it does, so a crash leaves no orphan.
Once the tombstone is committed the projections finish the job, in this hub or the next.
"""

import asyncio
from collections import deque
from typing import TYPE_CHECKING

from clined.core.errors import DamagedLogError
from clined.core.events.session import SessionErased
from clined.store.files import remove_tree
from clined.store.projections import Projections

if TYPE_CHECKING:
    from clined.hub.hub import Hub


async def erase(hub: "Hub", session_id: str, *, idle_since: int | None = None) -> bool:
    """False if there is no such session, or if it has been at work after `idle_since`."""
    while True:
        try:
            if not hub.sessions.exists(session_id):
                return False
            session = hub.sessions.open(session_id)
        except DamagedLogError:
            session = None
        if idle_since is not None and (not session or session.busy or session.updated > idle_since):
            return False
        if session and (session.busy or session.spoke):
            await hub.runs.abort(session_id, "The session was deleted.", queue=True)
            await asyncio.shield(hub.supervisor.release(session_id))
            continue
        await hub.recorder.settled()
        last = hub.log.last(session_id)
        children, tombstone = await hub.projector.query(
            lambda p: (p.index.children(session_id), p.ledger.tombstone(session_id))
        )
        for child in children:
            if not await erase(hub, child.id, idle_since=idle_since) and idle_since is not None:
                return False
        if not session:
            await _erase_damaged(hub, session_id, tombstone)
            break
        if not children and last == hub.log.last(session_id) and not hub.recorder.holds(session_id):
            hub.sessions.record(session_id, tombstone)
            await hub.recorder.settled()
            break
    await asyncio.to_thread(remove_tree, hub.paths.output(session_id))
    return True


async def _erase_damaged(hub: "Hub", session_id: str, tombstone: SessionErased) -> None:
    """It has no fold, so the tombstone goes straight to the log."""

    def reach_rows(projections: Projections) -> None:
        deque(projections.log.rows(session_id, transient=True), maxlen=0)

    # Rows on a broken page cannot be deleted, and the recorder would try for ever.
    await hub.projector.query(reach_rows)
    await hub.launcher.end(session_id, None, dismissed=False)
    hub.record(session_id, tombstone)
    await hub.recorder.settled()
