"""Which parts of an MCP server's entry are secrets.

Not every value is one: masking `production` or a folder's path would mangle what tools return.
"""

import re

from clined.core.masking import known_secrets
from clined.core.spec import Secrets
from clined.host.mcp_settings import Server

_TOKEN = re.compile(r"[\w-]*[A-Za-z0-9]{16}[\w-]*")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent", "mcp-protocol-version")


def secrets_of(server: Server) -> set[str]:
    found = {
        value.rpartition(" ")[2]
        for name, value in server.headers.items()
        if name.lower() not in _PLAIN_HEADERS
    }
    for name, value in server.suspects():
        found |= known_secrets(Secrets(environment={name: value}))
        if not value.startswith("/"):
            found |= {word for word in _TOKEN.findall(value[:4096]) if re.search(r"\d", word)}
    return found - {""}
