"""Hashes that name stored things by their content."""

import hashlib
import json
from pathlib import Path


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def bytes_digest(content: bytes | memoryview) -> str:
    """Return the first half of the SHA-256 of some bytes."""
    return hashlib.sha256(content).hexdigest()[:32]


def digest(*values: object) -> str:
    """Return a hash of values that JSON can write."""
    return bytes_digest(json.dumps(values, sort_keys=True).encode())
