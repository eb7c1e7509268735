"""JSON files with a format version. One of an earlier version is migrated as it is read."""

import json
from pathlib import Path
from typing import Any

from hf_mlmt.errors import UserError
from hf_mlmt.model.format_version import FORMAT_VERSION
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.migrations import MIGRATIONS


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write a file of the current format version, whole or not at all."""
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1, ensure_ascii=False)
    write_text(path, text + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Return the content of one of our files, as the current format version has it."""
    version, content = read_versioned(path)
    for step in range(version, FORMAT_VERSION):
        migrate = MIGRATIONS.get((path.name, step))
        if migrate is not None:
            content = migrate(content)
    return content


def read_versioned(path: Path) -> tuple[int, dict[str, Any]]:
    """Return a file's format version, and its content as it is stored."""
    try:
        content = json.loads(path.read_bytes())
        version = content.pop("format_version")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{path} is damaged, or was not written by hf_mlmt.") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(f"{path} has format version {version}, which this hf_mlmt cannot read. Upgrade hf_mlmt.")
    return version, content


def is_ours(marker: Path) -> bool:
    """Return whether hf_mlmt wrote a JSON file. Anyone might have a `scores.json`."""
    try:
        return "format_version" in json.loads(marker.read_bytes())
    except (OSError, ValueError, TypeError):
        return False
