"""What earlier format versions left behind when they uploaded a model."""

from pathlib import Path

from hf_mlmt.storage.versions import read_json

# Format version 1 uploaded its remote code as separate files.
_MODULES_IN_VERSION_1 = (
    "base config decoding dropout errors gnmt layers loss modeling packing positions remote routed sentences sharing "
    "stacks translation uploading"
)
OBSOLETE_CODE_FILES = tuple(f"{module}.py" for module in _MODULES_IN_VERSION_1.split())


def may_have_unrecorded_upload(run: Path) -> bool:
    """Return whether a finished run may have been uploaded although its folder does not say so.

    Format version 1 kept no record of uploads. The migration of its summary sets the flag that is read here.
    """
    summary = run / "summary.json"
    return summary.exists() and bool(read_json(summary).get("uploads_unrecorded"))
