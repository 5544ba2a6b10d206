"""All the projections of one data folder."""

from pathlib import Path

from clined.store import layout
from clined.store.database import shrink
from clined.store.index import Index
from clined.store.log import Log
from clined.store.progress import Progress, unwatched
from clined.store.projection import Projection
from clined.store.search import Search
from clined.store.snapshots import Snapshots
from clined.store.teams import Teams
from clined.store.usage import Ledger


class Projections:
    def __init__(self, data: Path) -> None:
        self.log = Log(data / layout.LOG)
        self.index = Index(data / layout.INDEX, self.log)
        self.search = Search(data / layout.SEARCH, self.log)
        self.ledger = Ledger(data / layout.USAGE, self.log)
        self.teams = Teams(data / layout.TEAMS, self.log)
        self.snapshots = Snapshots(data, self.log, self.index)
        self.databases: list[Projection] = [self.index, self.search, self.ledger, self.teams]

    def catch_up(self) -> bool:
        """Update what should never be far behind. False while erased text is still on disk."""
        for projection in self.databases:
            if projection.eager:
                projection.catch_up()
        erased = self.index.scrub_due()
        self.snapshots.catch_up()
        if erased and self._scrub():
            self.index.scrubbed(erased)
            return True
        return not erased

    def step(self) -> bool:
        """Do a little of what `catch_up` leaves. False once nothing is left."""
        return any(projection.step() for projection in self.databases if not projection.eager)

    def rebuild(self, progress: Progress = unwatched) -> None:
        """Remake everything from the log. Other processes may go on using the files meanwhile."""
        # The index comes last: it asks for a scrub, which must cover the others.
        for projection in reversed(self.databases):
            projection.rebuild(progress)
        self.snapshots.drop_strays()
        self.snapshots.catch_up(progress)
        self.catch_up()

    def close(self) -> None:
        for projection in self.databases:
            projection.close()
        self.log.close()

    def _scrub(self) -> bool:
        """Deleted rows are zeroed, but their old pages stay in the files until a checkpoint."""
        present = [projection for projection in self.databases if projection.path.exists()]
        for projection in present:
            projection.catch_up()
        self.snapshots.drop_drafts()
        shrunk = [shrink(db) for db in (self.log.db, *(projection.db for projection in present))]
        return all(shrunk)
