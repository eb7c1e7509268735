"""Saying why a file is neither a table nor a side of an aligned text, and what would make it one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hf_mlmt.data.discovery.proposals import ROLES, unread_table
from hf_mlmt.data.discovery.side_names import role_of, without_roles
from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.formats import format_of, read_file
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Unread
from hf_mlmt.errors import UserError
from hf_mlmt.settings.sources import Source

_USFM_ADVICE = "It is USFM: export it with a verse on each line, as the eBible corpus has it"
_ADVICE = {
    ".xls": "Save it as .xlsx",
    ".ods": "Save it as .xlsx",
    ".mo": "Give its .po file",
    ".sfm": _USFM_ADVICE,
    ".usfm": _USFM_ADVICE,
}
_CHECKED_LINES = 5


def explain_unidentified(files: Sequence[Path], options: ReadOptions) -> list[Unread]:
    """Return the reason why each file is unread, with an entry that may read it if there is one."""
    files_by_role: dict[str, dict[str | None, str]] = defaultdict(dict)  # The keys are paths without their roles.
    for file in files:
        files_by_role[without_roles(str(file))][role_of(file)] = str(file)
    return [_explain(file, files_by_role[without_roles(str(file))], options) for file in files]


def is_tabbed_text(file: Path, options: ReadOptions) -> bool:
    """Return whether a `.txt` file has a tab in each of its first lines, as Anki's `deu.txt` has."""
    if format_of(file) != ".txt":
        return False
    try:
        filled_lines = (line for line in file_lines(file, options.encoding) if line)
        top = list(islice(filled_lines, _CHECKED_LINES))
    except UserError:
        return False
    return bool(top) and all("\t" in line for line in top)


def _explain(file: Path, namesakes: dict[str | None, str], options: ReadOptions) -> Unread:
    """Explain one file. `namesakes` has, by their roles, the files whose names differ from its own only in that."""
    own_role = role_of(file)
    if own_role and all(role in namesakes for role in ROLES):
        reason = f"is the {own_role} of an aligned text, but its name does not say in which language"
        proposal = Source.model_construct(files={role: namesakes[role] for role in ROLES})
        return Unread(str(file), reason, proposal=proposal)
    if format_of(file) in _ADVICE:
        return Unread(str(file), f"is in a format that is not read. {_ADVICE[format_of(file)]}")
    if is_tabbed_text(file, options):
        return _explain_tabbed_text(file, options)
    return Unread(str(file), "is in no known format, and has no language in its name")


def _explain_tabbed_text(file: Path, options: ReadOptions) -> Unread:
    try:
        tables = read_file(file, replace(options, column_languages=None))
    except NotParallel as error:
        error.reason = "looks like a table, but has no header that names two languages"
        return unread_table(file, error, options)
    except UserError as error:
        return Unread(str(file), f"looks like a table, but cannot be read as one ({str(error).rstrip('.')})")
    return Unread(str(file), f"looks like a table of {' and '.join(tables[0].languages)}. Give it the suffix .tsv")
