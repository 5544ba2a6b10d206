"""Which browsers are signed in to the dashboard.

A link's code is spent once, for a key. The key outlives the hub, and buys a short-lived ticket for
each connection. Like tokens, codes and keys are kept as hashes beside the log, not in it.
"""

import functools
from pathlib import Path
from typing import Literal

import msgspec

from clined.core.ids import now_ms
from clined.host import settings
from clined.hub.access import Identity, digest_of, new_token
from clined.hub.service import Service

Kind = Literal["code", "key"]

BROWSER = Identity("owner/dashboard")  # a name that no token can have
SECONDS: dict[Kind, int] = {"code": 10 * 60, "key": 30 * 24 * 3600}
_TICKET_SECONDS = 30


class Pass(msgspec.Struct):
    kind: Kind
    expires: int
    cwd: str  # where the link was asked for, which the page offers for a new run


class Browsers(Service):
    in_local = False

    def invite(self, cwd: str) -> str:
        """A code for a link."""
        return self._issue("code", cwd, self._passes)

    def sign_in(self, code: str) -> str | None:
        """A key, if the code is good."""
        found = self._find("code", code)
        return self._issue("key", found.cwd, self._without(code)) if found else None

    def ticket(self, key: str) -> tuple[str, str] | None:
        """A token for one of the page's connections, and the key's folder, if the key is good."""
        found = self._find("key", key)
        return (self.hub.access.grant(BROWSER, _TICKET_SECONDS), found.cwd) if found else None

    def sign_out(self, key: str | None = None) -> int:
        """End one key, or every key and link. Returns how many browsers that signed out."""
        if key is not None and not self._find("key", key):
            return 0
        before = self._signed_in
        self._save({} if key is None else self._without(key))
        self.hub.access.dismiss(BROWSER.name)  # those that still have a key come straight back
        return before - self._signed_in

    @property
    def _path(self) -> Path:
        return self.hub.paths.token.with_suffix(".browsers")

    @functools.cached_property
    def _passes(self) -> dict[str, Pass]:
        return settings.read_json(self._path, dict[str, Pass])

    @property
    def _signed_in(self) -> int:
        return sum(p.kind == "key" and now_ms() < p.expires for p in self._passes.values())

    def _find(self, kind: Kind, secret: str) -> Pass | None:
        found = self._passes.get(digest_of(secret))
        return found if found and found.kind == kind and now_ms() < found.expires else None

    def _without(self, secret: str) -> dict[str, Pass]:
        spent = digest_of(secret)
        return {digest: kept for digest, kept in self._passes.items() if digest != spent}

    def _issue(self, kind: Kind, cwd: str, others: dict[str, Pass]) -> str:
        secret = new_token()
        self._save(others | {digest_of(secret): Pass(kind, now_ms() + SECONDS[kind] * 1000, cwd)})
        return secret

    def _save(self, passes: dict[str, Pass]) -> None:
        current = {digest: kept for digest, kept in passes.items() if now_ms() < kept.expires}
        settings.write_json(self._path, msgspec.to_builtins(current))
        self._passes = current
