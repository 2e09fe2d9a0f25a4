"""Connects to Redis."""

import re

from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError

from stockade.model.errors import InvalidSettings


def connect(url: str, timeout_s: float) -> Redis:
    """A command is tried twice, because a pooled connection may be from before a restart."""
    if re.match(r"rediss?://[^/?#@]*[/?#][^=]*@", url):
        # Part of the password would be taken for the host or the port, and quoted in errors.
        raise InvalidSettings("REDIS_URL has a /, ? or # in its password. Write them as %2F, %3F and %23")
    try:
        client: Redis = Redis.from_url(
            url, socket_timeout=timeout_s, socket_connect_timeout=1, retry=Retry(NoBackoff(), 1, (ConnectionError,))
        )
    except ValueError:
        raise InvalidSettings("REDIS_URL is not of the form redis://HOST:PORT/NUMBER, rediss:// or unix://") from None
    return client
