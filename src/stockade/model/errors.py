"""Why a request got no result. What a program does is never an exception: it is a `Status`."""


class StockadeError(Exception):
    """The base of every error that Stockade raises."""


class InvalidRequest(StockadeError, ValueError):
    """A value in the request is wrong, unsupported or above a ceiling."""


class InvalidSettings(StockadeError, ValueError):
    """A flag, an environment variable, `stockade.toml` or a language manifest is wrong."""


class Busy(StockadeError):
    """No slot came free in the time that the caller was willing to wait."""


class HostError(StockadeError):
    """This host cannot give every layer of the jail, so nothing runs. The message ends with the remedy."""


class SupervisorLost(StockadeError):
    """The supervisor died, or failed, before it answered. For a run, callers get an INTERNAL_ERROR instead."""
