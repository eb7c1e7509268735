"""Translated files that wait to be fetched. They are only ever in memory."""

import asyncio
import secrets
from dataclasses import dataclass, field
from time import monotonic

from hf_mlmt.serving.limits import Limits

SMALLEST_SIZE = 1 << 16  # A smaller file counts as this large, which bounds the number of files.
SECONDS_TO_FETCH = 5  # A client that wants its file asks for it within this time.


@dataclass
class Download:
    """A translated file."""

    name: str
    content: bytes
    added: float = field(default_factory=monotonic)
    was_fetched: bool = False


class Downloads:
    """Files by tokens that cannot be guessed."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._files: dict[str, Download] = {}

    def add(self, download: Download) -> str:
        """Keep a file for a while, and return its token. Fetched files make room first, and then the oldest."""
        size = sum(map(_size, [download, *self._files.values()]))
        for old_token in sorted(self._files, key=lambda token: not self._files[token].was_fetched):
            if size <= self._limits.download_bytes:
                break
            size -= _size(self._files.pop(old_token))
        token = secrets.token_hex(16)
        self._files[token] = download
        asyncio.get_running_loop().call_later(self._limits.download_seconds, self._files.pop, token, None)
        return token

    def fetch(self, token: str) -> Download | None:
        """Return a file, if it is still there. It may be fetched again."""
        download = self._files.get(token)
        if download:
            download.was_fetched = True
        return download

    def expects_a_client(self) -> bool:
        """Return whether a file is so new that its client may be about to fetch it."""
        return any(
            not file.was_fetched and monotonic() - file.added < SECONDS_TO_FETCH for file in self._files.values()
        )


def _size(download: Download) -> int:
    return max(len(download.content), SMALLEST_SIZE)
