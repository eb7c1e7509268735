"""Archives in tar and zip format, which are unpacked once into the cache and then read as folders."""

import io
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, cast

from hf_mlmt.data.cache import cache_path
from hf_mlmt.data.files import COMPRESSIONS, UnpackingStream, unpack_into
from hf_mlmt.data.readers.table import Rows, Table, Unread
from hf_mlmt.data.unpacking import MAX_FILES, UnpackingLimit
from hf_mlmt.errors import UserError
from hf_mlmt.settings.sources import Source
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.digests import file_digest

SUFFIXES = (".zip", ".tar", ".tgz", *(f".tar{suffix}" for suffix in COMPRESSIONS))
MAX_DEPTH = 50


def is_archive(path: Path) -> bool:
    """Return whether a file is an archive. Its name decides, unless that may be the name of a side of a text."""
    if not path.name.lower().endswith(SUFFIXES) or not path.is_file():
        return False
    # `train.tar` beside `train.es` may be text in Tarahumara.
    if path.suffix == ".tar" and any(other.stem == path.stem and other != path for other in path.parent.iterdir()):
        return tarfile.is_tarfile(path)
    return True


def on_disk(path: Path) -> Path:
    """Return where a path is on the disk, also one that leads through an archive, as `corpus.zip/train.en` does."""
    if not path.exists():
        for parent in path.parents:
            if is_archive(parent):
                return unpack(parent) / path.relative_to(parent)
    return path


def unpack(archive: Path) -> Path:
    """Unpack an archive into the cache, once, and return its folder there."""
    folder = cache_path(file_digest(archive)[:32])
    if folder.exists():
        return folder
    try:
        with atomic(folder) as partial_folder:
            _unpack_members(archive, partial_folder)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, RuntimeError) as error:
        reason = str(error).splitlines()[0].rstrip(":")
        raise UserError(f"Cannot unpack {archive}: {reason}.") from None
    return folder


def open_zip(file: Path, users_file: Path) -> zipfile.ZipFile:
    """Open a zip file, and refuse it at once if it declares more bytes than the user's file may unpack to."""
    zip_file = zipfile.ZipFile(file)
    UnpackingLimit.of(users_file).spend(sum(entry.file_size for entry in zip_file.infolist()))
    return zip_file


def _unpack_members(archive: Path, folder: Path) -> None:
    folder.mkdir()
    limit = UnpackingLimit.of(archive)  # All members share it, also those that are compressed themselves.
    for count, (name, content) in enumerate(_members(archive), 1):
        if count > MAX_FILES:
            raise UserError(f"{archive} holds more than {MAX_FILES:,} files. Unpack it and give the folder.")
        if content is None:
            continue
        target = _create_file(folder, name, archive)
        # An inner archive stays an empty file, so that it is only listed. But a `.tar` may be Tarahumara.
        if name.endswith(".tar") or not name.lower().endswith(SUFFIXES):
            stream: io.BufferedReader = io.BufferedReader(cast(io.RawIOBase, content))
            unpack_into(target, stream, f"{name} in {archive}", limit)


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    """Yield each member's name, with its content if it is a file."""
    if archive.suffix.lower() == ".zip":
        with open_zip(archive, archive) as zip_file:
            for entry in zip_file.infolist():
                yield entry.filename, None if entry.is_dir() else zip_file.open(entry)
        return
    with archive.open("rb") as file:
        stream = UnpackingStream(file, str(archive), UnpackingLimit.of(archive))
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in tar:
                if member.issym() or member.islnk():
                    raise UserError(
                        f"{archive} holds the link '{member.name}'. Unpack it yourself and give the folder."
                    )
                yield member.name, tar.extractfile(member)


def _create_file(folder: Path, name: str, archive: Path) -> Path:
    """Create an empty file for a member, unless its name is unsafe or taken."""
    relative = PurePosixPath(name.replace("\\", "/"))
    if relative.is_absolute() or not relative.parts or ".." in relative.parts or ":" in relative.parts[0]:
        raise UserError(f"{archive} holds '{name}', which would land outside its folder.")
    if len(relative.parts) > MAX_DEPTH:
        raise UserError(f"{archive} holds folders nested more than {MAX_DEPTH} deep.")
    file = folder / relative
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(exist_ok=False)
    except (FileExistsError, NotADirectoryError):
        raise UserError(f"{archive} holds '{name}' twice. Unpack it yourself and give the folder.") from None
    return file


@dataclass(frozen=True)
class ArchivePaths:
    """Puts an archive's path in place of the folder that it was unpacked to, wherever the user sees it."""

    archive: Path
    folder: Path

    @contextmanager
    def in_errors(self) -> Iterator[None]:
        """Make an error from inside the block name the archive."""
        try:
            yield
        except UserError as error:
            raise UserError(self._in_text(str(error))) from None

    def in_table(self, table: Table) -> Table:
        """Return a table that names the archive."""

        def rows(languages: Sequence[str]) -> Rows:
            with self.in_errors():
                yield from table.rows(languages)

        return replace(
            table,
            name=self._in_text(table.name),
            rows=rows,
            unread=tuple(self.in_unread(unread) for unread in table.unread),
            entry=self._in_entry(table.entry),
        )

    def in_unread(self, unread: Unread) -> Unread:
        """Return an unread part that names the archive."""
        return replace(unread, place=self._in_text(unread.place), proposal=self._in_entry(unread.proposal))

    def _in_entry(self, entry: Source | None) -> Source | None:
        if entry is None:
            return None
        if entry.files:
            files = {language: self._in_text(file) for language, file in entry.files.items()}
            return entry.model_copy(update={"files": files})
        return entry.model_copy(update={"path": self._in_text(str(entry.path))})

    def _in_text(self, text: str) -> str:
        return text.replace(str(self.folder), str(self.archive))
