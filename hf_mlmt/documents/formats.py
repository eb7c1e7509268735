"""Choosing a document's format by its suffix."""

from importlib import import_module
from pathlib import PurePath

from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.recognising import refuse_by_suffix

__all__ = ["BINARY_SUFFIXES", "SUFFIXES", "Reading", "read_document"]

# Each module has a function `read`. It is imported, with its libraries, only when its format is used.
_MODULES = {
    "pages.plain_text": ".txt",
    "pages.html_page": ".html .htm .xhtml",
    "pages.markdown": ".md .markdown",
    "pages.usfm": ".usfm .sfm",
    "office.docx": ".docx",
    "office.delimited": ".csv .tsv",
    "office.xlsx": ".xlsx",
    "strings.gettext_po": ".po .pot",
    "strings.xliff": ".xlf .xliff",
    "strings.json_strings": ".json .arb",
    "strings.yaml_strings": ".yaml .yml",
    "subtitles.srt_vtt": ".srt .vtt",
    "subtitles.ass": ".ass .ssa",
}
_MODULE_OF_SUFFIX = {suffix: module for module, suffixes in _MODULES.items() for suffix in suffixes.split()}
SUFFIXES = tuple(_MODULE_OF_SUFFIX)
BINARY_SUFFIXES = (".docx", ".xlsx")


def read_document(name: str, content: bytes, reading: Reading) -> Document:
    """Read a file in the format that its suffix names. A suffix that names no format is taken for plain text.

    Args:
        name: The file's name, which messages and the segments' places give.
        content: The file's bytes.
        reading: The languages, and what the user has said about the file.

    Raises:
        UserError: The file is damaged, is past a limit, or has a format that is not read.
    """
    suffix = PurePath(name).suffix.lower()
    if suffix not in SUFFIXES:
        refuse_by_suffix(name)
    module = _MODULE_OF_SUFFIX.get(suffix, _MODULE_OF_SUFFIX[".txt"])
    return import_module(f"hf_mlmt.documents.{module}").read(name, content, reading)
