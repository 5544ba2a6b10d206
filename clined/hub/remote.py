"""The listener for other machines. It speaks TLS only, and takes the same tokens as the others."""

import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from clined.core.errors import ConfigError
from clined.host.logs import log
from clined.host.settings import read_table
from clined.hub.service import Service

if TYPE_CHECKING:
    import ssl

    from clined.hub.web import Web


class RemoteSettings(Struct, forbid_unknown_fields=True):
    """The [remote] table of clined.toml."""

    host: str | None = None
    port: Annotated[int, Meta(ge=0, le=65535)] = 25464
    certificate: str | None = None
    key: str | None = None


class RemoteListener(Service):
    in_local = False
    url: str | None = None
    _front: "Web | None" = None

    @property
    def keeps_hub_up(self) -> bool:
        return self.url is not None  # a remote client cannot start one

    def load(self) -> None:
        paths = self.hub.paths
        settings = read_table(paths, "remote", RemoteSettings)
        if settings == RemoteSettings():
            return
        source = f"{paths.config}, [remote]"
        if not settings.host or not settings.certificate:
            raise ConfigError(f"{source}: listening needs `host`, and a `certificate` for TLS")
        from clined.hub import web

        try:
            self._tls = _context(paths.settings, settings.certificate, settings.key)
        except OSError as error:
            raise ConfigError(f"{source}: cannot use the certificate and key: {error}") from None
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        try:
            self._socket = socket.create_server((settings.host, settings.port), family=family)
        except OSError as error:
            raise ConfigError(f"{source}: cannot listen: {error.strerror}") from None
        record = web.public_record(self.hub, "wss", settings.host, self._socket.getsockname()[1])
        self.url, self._front = record["url"], web.Web(self.hub, record)

    def start(self) -> None:
        if self._front:
            self.hub.tasks.spawn(self._front.listen(self._socket, self._tls))
            log.info("listening for remote clients", url=self.url)

    async def stop(self) -> None:
        if self._front:
            self._front.stop_listening()


def _context(folder: Path, certificate: str, key: str | None) -> "ssl.SSLContext":
    import ssl

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    files = (folder / Path(name).expanduser() for name in (certificate, key or certificate))
    context.load_cert_chain(next(files), next(files), password="")  # or OpenSSL would prompt
    return context
