"""Refusing a file with a structure that translating it line by line would break."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from hf_mlmt.errors import UserError

# A format is recognised by the start of this many lines.
FIRST_LINES = 20
FIRST_CHARACTERS = 1000

_SUFFIXES = {
    "Markdown with code": "mdx rmd qmd",
    "XML": "xml resx dita svg tmx tbx ttml dfxp usx",
    "compiled gettext": "mo",
    "a tool's own XLIFF": "sdlxliff mqxliff",
    "JSON Lines, a notebook or Xcode's JSON": "jsonl ipynb xcstrings",
    "settings or strings": "ini toml properties strings stringsdict ftl",
    "Word": "doc docm",
    "Excel": "xls xlsm",
    "PowerPoint": "pptx ppt",
    "OpenDocument": "odt ods odp",
    "PDF": "pdf",
    "RTF": "rtf",
    "EPUB": "epub",
    "SubViewer or SAMI": "sbv sub smi",
    "LaTeX": "tex",
    "reStructuredText or AsciiDoc": "rst adoc",
    "compressed": "gz bz2 xz zst zip tar parquet",
}
_FORMAT_OF_SUFFIX = {f".{suffix}": name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# These patterns recognise a file with another suffix, and standard input.
_BEGINNINGS = {
    "HTML": r"(?i)\A\s*<(?:!doctype html|html[ >])",
    "XLIFF": r"\A\s*(?:<\?xml.*\s*)?<xliff",
    "XML": r"\A\s*<\?xml ",
    "gettext": r'(?m)^msgid ".*"$',
    "JSON": r'\A\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:',
    "ASS": r"\A\s*\[(?:Script Info|Events)\]",
    "USFM": r"\A\s*\\(?:id [A-Z0-9]{3}|c \d)",
    "RTF": r"\A\{\\rtf",
    "LaTeX": r"(?m)^\\documentclass",
}
# This is the timing line of a subtitle. The groups of a time are hours, minutes, seconds and the fraction of a second.
_TIME = r"(?:(\d+):)?(\d+):(\d+)(?:[,.:](\d+))?"
TIMING = re.compile(rf"\s*{_TIME}\s*-[ -]? *>\s*{_TIME}(?:\s.*)?")
_SUBTITLES = rf"\A\s*(?:WEBVTT\b|\d+\s*\n{TIMING.pattern})"


def refuse_by_suffix(file: str | PurePath) -> None:
    """Refuse a file whose suffix names a format that is not read."""
    format_name = _FORMAT_OF_SUFFIX.get(PurePath(file).suffix.lower())
    if format_name:
        raise _not_read(str(file), format_name, " If it is plain text, give it the suffix .txt.")


def refuse_by_content(name: str, lines: Sequence[str]) -> None:
    """Refuse a text whose first lines show that it is not plain."""
    beginning = "".join(f"{line[:FIRST_CHARACTERS]}\n" for line in lines[:FIRST_LINES])
    if re.search(_SUBTITLES, beginning):
        raise UserError(f"{name} holds subtitles. Name them in --input, as a file with the suffix .srt or .vtt.")
    for format_name, pattern in _BEGINNINGS.items():
        if re.search(pattern, beginning):
            raise _not_read(name, format_name)


def _not_read(name: str, format_name: str, advice: str = "") -> UserError:
    return UserError(
        f"{name} is in a structured format ({format_name}), which translating it as plain text would break. "
        f"--input reads the formats in docs/documents.md, by their suffixes.{advice}"
    )
