"""The paths under which a jail's files come out."""

from stockade.model.errors import InvalidRequest
from stockade.model.request import check_path, new_folders


class Names:
    """A program's names are any bytes. As text two of them can become one, or grow too long for any file system."""

    def __init__(self) -> None:
        self._files: set[str] = set()
        self._folders: set[str] = set()

    def claim(self, raw: bytes) -> str | None:
        """None for a file that could not be written beside the earlier ones, and so has to stay behind."""
        path = raw.decode(errors="replace")
        try:
            check_path(path)
        except InvalidRequest:
            return None
        folders = new_folders(path, self._folders)
        if path in self._files or path in self._folders or not self._files.isdisjoint(folders):
            return None
        self._files.add(path)
        self._folders.update(folders)
        return path
