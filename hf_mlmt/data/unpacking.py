"""The limits on what a compressed file or an archive may unpack to."""

from pathlib import Path

from hf_mlmt.errors import UserError

MAX_RATIO = 200  # A file may unpack to this many times its size,
ALWAYS_ALLOWED_BYTES = 2**28  # and to this many bytes however small it is.
MAX_FILES = 100_000


class UnpackingLimit:
    """How many more bytes a compressed file may unpack to. It keeps a small file from filling the disk."""

    def __init__(self, name: str, packed_size: int) -> None:
        self.name = name
        self.bytes_left = max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * packed_size)

    @classmethod
    def of(cls, path: Path) -> "UnpackingLimit":
        """Return the limit for a file on the disk."""
        return cls(str(path), path.stat().st_size)

    def spend(self, size: int) -> None:
        """Count bytes that were unpacked, and refuse more than are allowed."""
        self.bytes_left -= size
        if self.bytes_left < 0:
            raise UserError(
                f"{self.name} unpacks to more than {MAX_RATIO} times its size, and {ALWAYS_ALLOWED_BYTES // 2**20} "
                "MiB. If you trust it, store its text uncompressed and give that."
            )
