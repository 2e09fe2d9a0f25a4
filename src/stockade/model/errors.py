"""Why a request got no result. What a program does is never an exception: it is a `Status`."""


class StockadeError(Exception):
    """The base of every error that Stockade raises."""


class InvalidRequest(StockadeError, ValueError):
    """A value in the request is wrong, unsupported or above a ceiling."""


class Unsupported(InvalidRequest):
    """The request is sound, but this server cannot serve its kind."""


class InvalidSettings(StockadeError, ValueError):
    """A flag, an environment variable, `stockade.toml` or a language manifest is wrong."""


class Busy(StockadeError):
    """No slot came free in the time that the caller was willing to wait."""


class OverQuota(Busy):
    """The tenant has used up one of its quotas, and may try again after `retry_after_s`."""

    def __init__(self, message: str, retry_after_s: float = 1, quota: str | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s
        self.quota = quota


class Unauthorized(StockadeError):
    """The service needs a key, and got none or one that it does not accept."""


class NotFound(StockadeError, LookupError):
    """There is no such job, audit row or key. Another tenant's counts as none."""


class Unavailable(StockadeError):
    """The service, or something that it depends on, cannot be reached or written just now."""


class DatabaseFailed(Unavailable):
    """Its message may name the database's host and user, so it is for the operator and not for callers."""


class HostError(StockadeError):
    """This host cannot give every layer of the jail, so nothing runs. The message ends with the remedy."""


class SupervisorLost(StockadeError):
    """The supervisor died, or failed, before it answered. For a run, callers get an INTERNAL_ERROR instead."""
