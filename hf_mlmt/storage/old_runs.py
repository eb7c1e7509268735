"""What is known of runs that began in an earlier format version, beyond what their files say."""

from pathlib import Path

from hf_mlmt.storage import resume_points
from hf_mlmt.storage.run_migrations import TRAINER_RECORD_OF_VERSION_1
from hf_mlmt.storage.run_record import RunRecord
from hf_mlmt.storage.versions import is_ours, read_versioned

TRAINER_RUN_OF_VERSION_1 = RunRecord(**TRAINER_RECORD_OF_VERSION_1)
# Runs of these versions read a corpus in another way than today's, and did not record that.
UNRECORDED_READER_VERSIONS = (2,)


def manifest_of_unmarked_run(run: Path) -> Path | None:
    """In format version 1 the trainer left no marker, so its folder is known by the manifest of a checkpoint."""
    for checkpoint in resume_points.by_step(run):
        manifest = checkpoint / resume_points.MANIFEST
        if is_ours(manifest) and read_versioned(manifest)[0] == 1:
            return manifest
    return None


def trains_on_noise(reader_version: int | None) -> bool:
    """Return whether a run that reads its corpus in this way keeps the pairs that seem to be no translations."""
    return reader_version == 1
