"""What a study's folder records, so that the study finds its finished runs when it is started again."""

from dataclasses import dataclass
from pathlib import Path

from hf_mlmt.errors import UserError
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.storage.versions import is_ours, read_json, write_json

MARKER = "study.json"


@dataclass(frozen=True)
class StudyFolder:
    """Runs are found by their sentences, so a study keeps the data settings on which those depend.

    They are the commit of each dataset on the Hub, and the reading rules of format version 1 if the study began then.
    """

    path: Path

    def kept_data(self) -> DataSettings | None:
        """Return the data settings that the study keeps, or None if it has not begun."""
        if not is_ours(self.path / MARKER):
            return None
        return DataSettings.model_validate(read_json(self.path / MARKER).get("data", {}))

    def begin(self, name: str, kept_data: DataSettings) -> None:
        """Record a study, unless the folder holds another one."""
        marker = self.path / MARKER
        recorded_name = read_json(marker)["name"] if marker.exists() else name
        if recorded_name != name:
            raise UserError(f"{self.path} holds the study '{recorded_name}'. Use a new folder.")
        write_json(marker, {"name": name, "data": kept_data.model_dump(exclude_defaults=True)})


def with_reading_rules(data: DataSettings, kept: DataSettings) -> DataSettings:
    """Return the data settings with the readers of the format version in which the study began."""
    return data.model_copy(update={"reader_version": kept.reader_version})
