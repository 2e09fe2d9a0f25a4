"""Nothing here connects: the URLs are only read."""

import pytest

from stockade.model.errors import InvalidSettings
from stockade.settings import Settings
from stockade.store.database import Database
from stockade.store.redis_link import connect


def read(url):
    return connect(url, 1) if url.startswith(("redis", "unix")) else Database(Settings(postgres_url=url))


@pytest.mark.parametrize(
    "url",
    [
        "postgres://ann:x@hunter2@127.0.0.1/db",
        "postgres://ann:hunter2/x@127.0.0.1/db?sslmode=disable",
        "redis://:12/hunter2@127.0.0.1",
        "redis://hunter2#x@127.0.0.1:1/0",
        "redis://:hunter2?x@127.0.0.1",
    ],
)
def test_a_password_that_would_be_taken_for_a_host_is_refused_and_not_quoted(url):
    with pytest.raises(InvalidSettings, match="password") as caught:
        read(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgres://ann:a%40b%2F@127.0.0.1/db?sslmode=disable",
        "postgresql://127.0.0.1/db?user=ann@example.com",
        "postgresql:///db?host=/run/a@b",
        "host=127.0.0.1 password=a@b",
        "redis://:a@b%2F@127.0.0.1:1/0",
        "redis://127.0.0.1:1/0?username=ann@example.com",
        "unix:///run/a@b/redis.sock",
    ],
)
def test_other_urls_with_an_at_sign_are_accepted(url):
    assert read(url)
