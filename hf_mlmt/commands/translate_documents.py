"""`mlmt translate --input`: translating a document, or a folder of them."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice, tee
from pathlib import Path

from tqdm.auto import tqdm

from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.formats import BINARY_SUFFIXES, SUFFIXES, read_document
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.segments import Translate
from hf_mlmt.translation.output_file import refuse_own_source, write_bytes

MOST_NAMED = 10  # A message names this many files.
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_SAME_FORMAT = {".htm": ".html", ".markdown": ".md", ".sfm": ".usfm", ".pot": ".po", ".xliff": ".xlf", ".yml": ".yaml"}


def is_document(path: Path) -> bool:
    """Return whether an input is for `translate_documents`. Plain text is streamed instead."""
    return path.is_dir() or path.suffix.lower() in set(SUFFIXES) - {".txt"}


def translate_documents(file_or_folder: Path, out: Path | None, reading: Reading, translate: Translate) -> None:
    """Translate a file into `out` or onto standard output, or each document of a folder to the same place in `out`.

    All files are read and checked before any is translated, so a bad one stops the command with nothing written.
    """
    outputs_of = _outputs_of_folder if file_or_folder.is_dir() else _output_of_file
    outputs = outputs_of(file_or_folder, out)
    if reading.columns and not any(file.suffix.lower() in _TABLE_SUFFIXES for file in outputs):
        raise UserError(f"--columns is for tables in CSV, TSV or xlsx, but {file_or_folder} is none and has none.")
    first, segment_count = _check(outputs, reading)
    if segment_count == 0:
        raise UserError(f"{file_or_folder} has no text that is still to be translated.")

    # The other files are read again, so that a large folder is not held in memory.
    others = (_read(file, reading) for file in islice(outputs, 1, None))
    to_send, to_write = tee(chain([first], others))
    results = translate(chain.from_iterable(document.segments for document in to_send))
    with tqdm(results, "Translating", segment_count, leave=False, unit=" segments", disable=None) as progress:
        best_texts = (translations[0].text for translations in progress)
        for document, output in zip(to_write, outputs.values(), strict=True):
            _write(document.with_translations(list(islice(best_texts, len(document.segments)))), output)
        next(best_texts, None)  # This lets the translator finish.


def _output_of_file(file: Path, out: Path | None) -> dict[Path, Path | None]:
    if out is None and file.suffix.lower() in BINARY_SUFFIXES:
        raise UserError(f"{file} is no text file, so name its translation in --output.")
    if out and out.is_dir():
        raise UserError(f"{out} is a folder. For one file, --output takes the name of a file.")
    refuse_own_source(file, out or sys.stdout)
    if out and is_document(out) and _format_of(out) != _format_of(file):
        raise UserError(f"The output has the format of the input. For {out}, name a {out.suffix} file in --input.")
    return {file: out}


def _format_of(file: Path) -> str:
    return _SAME_FORMAT.get(file.suffix.lower(), file.suffix.lower())


def _outputs_of_folder(folder: Path, out: Path | None) -> dict[Path, Path | None]:
    """Return the output of each document. Hidden files are passed over, and so is `out` if it is inside the folder."""
    if out is None or (out.exists() and not out.is_dir()):
        raise UserError(f"{folder} is a folder, so name a folder for its translations in --output.")
    if out.exists() and out.samefile(folder):
        raise UserError(f"The translations would replace their sources in {folder}. Give the output another name.")
    is_out_inside = out.resolve().is_relative_to(folder.resolve())
    outputs: dict[Path, Path] = {}
    unread = []
    for file in sorted(_visible_files(folder, out.resolve() if is_out_inside else None)):
        if file.suffix.lower() in SUFFIXES:
            outputs[file] = out / file.relative_to(folder)
        else:
            unread.append(str(file.relative_to(folder)))
    if not outputs:
        raise UserError(f"{folder} has no file with one of the suffixes that are read: {' '.join(SUFFIXES)}.")

    sources = {file.resolve() for file in outputs}
    for file, output in outputs.items():
        if output.resolve() in sources:
            raise UserError(f"The translation of {file} would replace {output}, which is a source too.")
        if output.is_dir():
            raise UserError(f"{output} is a folder, so the translation of {file} cannot have that name.")
        refuse_own_source(file, output)
    if unread:
        message = f"These files in {folder} are neither translated nor copied: {_listed(unread, ', ')}."
        warnings.warn(message, stacklevel=2)
    return dict(outputs)


def _visible_files(folder: Path, passed_over: Path | None) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith((".", "~$")):  # Office marks an open file with a name that begins with `~$`.
            continue
        if path.is_dir() and not path.is_symlink():
            if path.resolve() != passed_over:
                yield from _visible_files(path, passed_over)
        elif path.is_file():
            yield path


def _check(files: Iterable[Path], reading: Reading) -> tuple[Document, int]:
    """Return the first document and the number of segments in all. One error names every file that is refused."""
    first = None
    segment_count = 0
    errors = []
    for file in files:
        try:
            document = _read(file, reading)
        except UserError as error:
            errors.append(str(error))
            continue
        first = first or document
        segment_count += len(document.segments)
    if errors:
        raise UserError(_listed(errors, "\n"))
    assert first
    return first, segment_count


def _listed(texts: list[str], separator: str) -> str:
    more = [f"and {len(texts) - MOST_NAMED} more"] if len(texts) > MOST_NAMED else []
    return separator.join(texts[:MOST_NAMED] + more)


def _read(file: Path, reading: Reading) -> Document:
    return read_document(str(file), file.read_bytes(), reading)


def _write(content: bytes, out: Path | None) -> None:
    if out:
        write_bytes(content, out)
        return
    sys.stdout.flush()
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()
