"""The one exception tree. Each class names its wire code and its exit status.

A message is a single line that gives the cause and, where there is one, the cure.
"""

from collections.abc import Iterator


class ClinedError(Exception):
    code = "command_failed"
    exit_status = 1
    retryable = False


class UsageError(ClinedError):
    """The caller asked for something that cannot be done as asked."""

    code = "invalid_request"
    exit_status = 2


class ConfigError(UsageError):
    code = "invalid_configuration"


class MissingKeyError(ConfigError):
    code = "missing_api_key"


class UnsupportedCommandError(UsageError):
    code = "unsupported_command"


class SessionNotFoundError(UsageError):
    code = "session_not_found"


class InvalidSessionIdError(UsageError):
    code = "invalid_session_id"


class InvalidInputError(UsageError):
    code = "invalid_session_input"


class ApprovalNotFoundError(UsageError):
    code = "approval_not_found"


class ScheduleError(UsageError):
    code = "schedule_command_failed"


class RegistrationError(UsageError):
    code = "invalid_client_registration"


class AlreadyRegisteredError(RegistrationError):
    code = "client_already_registered"


class WrongClientError(RegistrationError):
    code = "client_authority_mismatch"


class CapabilityClientError(UsageError):
    code = "capability_wrong_client"


class InvalidResumeError(UsageError):
    code = "invalid_resume"


class InvalidRestoreError(UsageError):
    code = "invalid_restore"


class ForbiddenError(ClinedError):
    code = "forbidden"


class NeedsPersonError(ClinedError):
    """Only a person can let the work go on, and there is no terminal to ask at."""

    code = "needs_person"
    exit_status = 4


class UntrustedCodeError(NeedsPersonError):
    code = "workspace_not_trusted"


class BusyError(ClinedError):
    """The same request may succeed later."""

    code = "hub_busy"
    retryable = True


class DrainingError(BusyError):
    code = "hub_draining"


class QueueFullError(BusyError):
    code = "run_admission_rejected"


class SessionLockedError(BusyError):
    code = "session_locked"


class CommandTimeoutError(ClinedError):
    code = "hub_command_timeout"


class HubUnavailableError(ClinedError):
    code = "hub_unavailable"


class ServiceError(HubUnavailableError):
    """systemd refused, or is not there."""

    code = "service_failed"


class HubRunningError(ClinedError):
    code = "hub_already_running"
    exit_status = 3


class StoreError(ClinedError):
    code = "store_failed"


class StoreFullError(StoreError):
    code = "store_unwritable"
    retryable = True


class DamagedLogError(StoreError):
    code = "log_damaged"


class GitError(ClinedError):
    code = "git_failed"


class ChatError(ClinedError):
    """A chat service refused a call, and would again."""

    code = "chat_failed"


class ChatUnavailableError(ChatError):
    code = "chat_unavailable"
    retryable = True

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ModelError(ClinedError):
    """A model call failed in a way that repeating it will not mend."""

    code = "model_failed"


class TransientModelError(ModelError):
    code = "model_unavailable"
    retryable = True

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ContextOverflowError(ModelError):
    code = "context_overflow"


class ToolError(ClinedError):
    """A tool call failed. The message goes to the model."""

    code = "tool_failed"


class HookError(ClinedError):
    code = "hook_failed"


class DeniedError(ToolError):
    """A guard or a person refused a tool call. It is listed in the run's denials."""

    code = "tool_denied"


def from_wire(code: str, message: str) -> ClinedError:
    """The exception that a reply's error stands for."""
    return next((kind for kind in _tree(ClinedError) if kind.code == code), ClinedError)(message)


def _tree(root: type[ClinedError]) -> Iterator[type[ClinedError]]:
    yield root
    for child in root.__subclasses__():
        yield from _tree(child)
