"""Hashes that name stored things by their content."""

import hashlib
import json
from pathlib import Path


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def bytes_digest(values: bytes | memoryview) -> str:
    """Return a hash of bytes."""
    return hashlib.sha256(values).hexdigest()[:32]


def digest(*values: object) -> str:
    """Return a hash of values that JSON can write."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]
