"""clined runs coding agents in the background, on an append-only event log."""

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing `typing` would slow every command down
if TYPE_CHECKING:
    from clined.sdk.api import *  # noqa: F403
else:

    def __getattr__(name):
        """The SDK is imported on first use."""
        if name[0].isupper() or name in ("tool", "__all__"):
            from clined.sdk import api

            return getattr(api, name)
        raise AttributeError(f"module 'clined' has no attribute {name!r}")
