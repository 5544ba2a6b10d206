"""All the projections of one data folder."""

from pathlib import Path

from clined.store import layout
from clined.store.index import Index
from clined.store.log import Log
from clined.store.projection import Projection
from clined.store.snapshots import Snapshots


class Projections:
    def __init__(self, data: Path) -> None:
        self.log = Log(data / layout.LOG)
        self.index = Index(data / layout.INDEX, self.log)
        self.snapshots = Snapshots(data / layout.SESSIONS, self.log, self.index)
        self.databases: list[Projection] = [self.index]

    def catch_up(self) -> None:
        for projection in self.databases:
            projection.catch_up()
        self.snapshots.catch_up()

    def close(self) -> None:
        for projection in self.databases:
            projection.close()
        self.log.close()
