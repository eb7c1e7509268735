"""Translations that another system has made: a file for one pair, or a folder as `evaluate --output` writes it."""

from pathlib import Path

import numpy as np

from hf_mlmt.data.filters.held_out import are_among
from hf_mlmt.data.lines import read_lines
from hf_mlmt.data.split import Split
from hf_mlmt.data.tokenization import looks_tokenized, to_natural
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.cleaning import clean
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.versions import is_ours, read_json

SCORES = "scores.json"
_TRANSLATION_FILES = "*_*.translation.txt"


def file_name(pair: Pair, part: str) -> str:
    """Return the name of the file with a pair's `source`, `translation` or `reference` lines."""
    return f"{pair.src}_{pair.tgt}.{part}.txt"


def are_translations(name: str) -> bool:
    """Return whether a name that was given for a model is really a file or a folder of translations."""
    path = Path(name)
    if path.is_file():
        return True
    is_model = (path / "config.json").exists()
    return not is_model and any(path.glob(_TRANSLATION_FILES))


def left_out_of(name: str) -> np.ndarray:
    """Return the keys of the sentence pairs that a folder lacks, because its model was trained on them."""
    file = Path(name, SCORES)
    keys = read_json(file).get("left_out", []) if is_ours(file) else []
    return np.array(keys, dtype=np.uint64)


def given_translations(name: str, split: Split, pair: Pair, positions: np.ndarray, encoding: str | None) -> list[str]:
    """Return the translations of the sentences at these positions in a pair's part of the split.

    The file may have a line for each line of the corpus's file, for each sentence of the split that its model was not
    trained on, or for each position.
    """
    file = Path(name)
    if file.is_dir():
        file /= file_name(pair, "translation")
        if not file.is_file():
            present = ", ".join(sorted(other.name for other in Path(name).glob(_TRANSLATION_FILES)))
            raise UserError(
                f"{name} has no translations of {pair}, which would be in {file.name}. It has: {present}. Name the "
                "pairs to score with --pairs."
            )
    elif len(split.pairs) > 1:
        raise UserError(f"{file} holds the translations of one pair. Name it with --pairs, as in --pairs {pair}.")
    with file.open("rb") as stream:
        lines = [clean(line) for line in read_lines(stream, str(file), encoding)]

    part = split.of(pair)
    bitext = part.bitexts[0]
    lines_in_corpus = len(bitext.sentences.dataset)
    # Extra blank lines at the end of the file are no translations.
    while len(lines) > max(len(part), lines_in_corpus) and not lines[-1]:
        lines.pop()
    if len(part.bitexts) == 1 and len(lines) == lines_in_corpus:
        # The file also translates the lines that were dropped from the split.
        lines = [lines[row] for row in bitext.rows]

    translated_positions = np.flatnonzero(~are_among(part, left_out_of(name)))
    if len(lines) == len(translated_positions):
        lines = [lines[index] for index in np.searchsorted(translated_positions, positions)]
    elif len(lines) != len(positions):
        raise UserError(f"{file} has {len(lines):,} lines, and the {part.name} split of {pair} has {len(part):,}.")

    references_were_detokenized = pair.tgt in bitext.sentences.detokenized
    if references_were_detokenized and looks_tokenized(lines):
        return [to_natural(line, pair.tgt, "tokenized") for line in lines]
    return lines
