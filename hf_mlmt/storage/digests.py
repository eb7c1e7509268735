"""Hashes that name stored things by their content."""

import hashlib
import json
from pathlib import Path
from typing import Any


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def bytes_digest(values: Any) -> str:
    """Of anything that has its bytes in one buffer, such as a NumPy array."""
    return hashlib.sha256(values).hexdigest()[:32]


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]
