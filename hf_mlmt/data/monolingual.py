"""Text in a target language alone, one sentence on each line."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from hf_mlmt.data.lines import read_lines
from hf_mlmt.data.tokenization import looks_tokenized, to_natural
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.cleaning import clean
from hf_mlmt.settings.languages import is_known, language_code
from hf_mlmt.settings.recipe import DataSettings


def monolingual_files(data: DataSettings, targets: Sequence[str]) -> dict[str, list[Path]]:
    """Return each target's files. Unless it is spelled out, a file's language is its suffix, or the only target."""
    given, files = data.monolingual or [], dict[str, list[Path]]()
    for language, name in given.items() if isinstance(given, dict) else ((None, name) for name in given):
        if not (file := Path(name)).is_file():
            raise UserError(f"data.monolingual: {name} is not a file.")
        suffix = language_code(Path(file.name.lower().removesuffix(".txt")).suffix[1:])
        language = language or (suffix if suffix and is_known(suffix) else targets[0] if len(targets) == 1 else None)
        if language is None or language not in targets:
            found = f"is taken to be in {language}" if language else "does not say its language"
            raise UserError(
                f"data.monolingual: {name} {found}, and back-translation needs text in a target language "
                f"({', '.join(targets)}). Name it as in data.monolingual='{{{targets[0]}: {name}}}'."
            )
        files.setdefault(language, []).append(file)
    return files


def monolingual_sample(files: Sequence[Path], language: str, most: int, data: DataSettings) -> list[str]:
    """Return up to `most` distinct sentences from all over the files, in a random order."""

    def lines() -> Iterator[str]:
        for file in files:
            with file.open("rb") as stream:
                yield from (line for line in read_lines(stream, str(file), data.encoding) if line.strip())

    if not (total := sum(1 for _ in lines())):
        raise UserError(f"data.monolingual: {files[0]} has no text.")
    texts = list(dict.fromkeys(map(clean, islice(lines(), 0, None, max(1, total // most)))))
    texts = [texts[index] for index in np.random.RandomState(0).permutation(len(texts))[:most]]
    if data.detokenize is not False and looks_tokenized(texts[:2000]):
        return [to_natural(text, language, "tokenized") for text in texts]
    return texts
