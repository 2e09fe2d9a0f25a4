"""Connects to Redis."""

from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError

from stockade.model.errors import InvalidSettings


def connect(url: str, timeout_s: float) -> Redis:
    """A command is tried twice, because a pooled connection may be from before a restart."""
    try:
        client: Redis = Redis.from_url(
            url, socket_timeout=timeout_s, socket_connect_timeout=1, retry=Retry(NoBackoff(), 1, (ConnectionError,))
        )
    except ValueError:
        raise InvalidSettings("REDIS_URL is not of the form redis://HOST:PORT/NUMBER, rediss:// or unix://") from None
    return client
