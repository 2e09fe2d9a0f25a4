"""The data folder, which several processes of one host may share."""

import os

from stockade.model.errors import InvalidSettings
from stockade.settings import Settings


def data_path(settings: Settings, name: str) -> str:
    """The path of something in the data folder, which is made if it is missing."""
    try:
        os.makedirs(settings.data_folder, 0o700, exist_ok=True)
    except OSError as error:
        raise InvalidSettings(f"cannot make {settings.data_folder}: {error.strerror} (setting: data_dir)") from None
    return os.path.join(settings.data_folder, name)


def sqlite_path(settings: Settings) -> str:
    return data_path(settings, "stockade.db")


def open_private(path: str, flags: int) -> int:
    """An opener for files that only their owner may read."""
    return os.open(path, flags | os.O_CREAT, 0o600)
