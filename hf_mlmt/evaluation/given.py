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


def file_name(pair: Pair, part: str) -> str:
    """Return the name of the file with a pair's `source`, `translation` or `reference` lines."""
    return f"{pair.src}_{pair.tgt}.{part}.txt"


def are_translations(name: str) -> bool:
    """Return whether what is named in place of a model is its output."""
    path = Path(name)
    return path.is_file() or (not (path / "config.json").exists() and any(path.glob("*_*.translation.txt")))


def left_out_of(name: str) -> np.ndarray:
    """Return the keys of the pairs that a folder has no translations of, because its model was trained on them."""
    file = Path(name, SCORES)
    return np.array(read_json(file).get("left_out", []) if is_ours(file) else [], dtype=np.uint64)


def given_translations(name: str, split: Split, pair: Pair, positions: np.ndarray, encoding: str | None) -> list[str]:
    """Return the translations of these sentences of a pair."""
    file, part = Path(name), split.of(pair)
    if file.is_dir():
        file /= file_name(pair, "translation")
    elif len(split.pairs) > 1:
        raise UserError(f"{file} holds the translations of one pair. Name it with --pairs, as in --pairs {pair}.")
    with file.open("rb") as stream:
        lines = [clean(line) for line in read_lines(stream, str(file), encoding)]
    rows, table = part.bitexts[0].rows, part.bitexts[0].sentences
    while len(lines) > max(len(part), len(table.dataset)) and not lines[-1]:
        lines.pop()
    if len(part.bitexts) == 1 and len(lines) == len(table.dataset):  # with the lines that are not scored
        lines = [lines[row] for row in rows]
    saved = np.flatnonzero(~are_among(part, left_out_of(name)))
    if len(lines) == len(saved):
        lines = [lines[position] for position in np.searchsorted(saved, positions)]
    elif len(lines) != len(positions):
        raise UserError(f"{file} has {len(lines):,} lines, and the {part.name} split of {pair} has {len(part):,}.")
    if pair.tgt in table.detokenized and looks_tokenized(lines):  # as the references were
        return [to_natural(line, pair.tgt, "tokenized") for line in lines]
    return lines
