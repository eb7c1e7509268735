"""What every format takes and returns: a `Reading` goes in, and a `Document` comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hf_mlmt.errors import UserError
from hf_mlmt.model.text.segments import Segment, base_language
from hf_mlmt.settings.languages import language_code, split_code


@dataclass(frozen=True)
class Reading:
    """How to read a document.

    Attributes:
        source: The source language, which each segment gets.
        target: The target language, which each segment gets.
        encoding: The encoding of a text format. It outranks what the file declares, but not a byte-order mark.
        columns: The names or the numbers of the columns to translate in a table.
    """

    source: str | None
    target: str | None
    encoding: str | None = None
    columns: Sequence[str] = ()

    @property
    def target_tag(self) -> str | None:
        """The target language as documents name it, such as `pt-BR` or `zh-Hant`."""
        code = language_code(self.target or "")
        if code is None:
            return None
        language, subtags, _ = split_code(code)
        cased = [{2: subtag.upper(), 4: subtag.title()}.get(len(subtag), subtag) for subtag in subtags]
        return "-".join([language, *cased])

    def check_target(self, declared: str, name: str) -> None:
        """Refuse a file of translations that says that it is for another language than the target."""
        if self.target_tag and language_code(declared) and not is_same_language(declared, self.target_tag):
            raise UserError(f"{name} is for translations into {declared}, but the target is {self.target}.")


@dataclass(frozen=True)
class Document:
    """A file that has been read.

    Attributes:
        segments: The texts to translate. Their inline markup appears as tags, such as `<1>`, `</1>` and `<2/>`.
        write: Does the work of `with_translations`.
    """

    segments: list[Segment]
    write: Callable[[Sequence[str]], bytes]

    def with_translations(self, texts: Sequence[str]) -> bytes:
        """Return the file with one text in place of each segment. A blank text leaves its segment as it was."""
        if len(texts) != len(self.segments):
            raise ValueError(f"The document has {len(self.segments)} segments, but got {len(texts)} translations.")
        return self.write(texts)


def is_same_language(first: str | None, second: str | None) -> bool:
    """Return whether two spellings name one language, whatever their regions."""
    codes = [language_code(spelling or "") for spelling in (first, second)]
    languages = {base_language(code).replace("nb", "no") for code in codes if code}
    return all(codes) and len(languages) == 1
