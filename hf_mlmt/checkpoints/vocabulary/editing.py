"""Dropping and adding the subwords of a tokenizer, which keeps its class and its rules."""

import base64
import json
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2, set_min_log_level
from transformers import PreTrainedTokenizerBase

from hf_mlmt.checkpoints.vocabulary.subwords import has_backend, is_bpe, parse_sentencepiece

# A side is named by `is_target`, so False is the source's and True is the target's.
BOTH_SIDES = frozenset([False, True])
_SIDES_OF_FILE = {"source.spm": frozenset([False]), "target.spm": frozenset([True])}
# With this Unigram score, no text is ever split into the token.
UNREACHABLE_SCORE = -1e4
_SPECIAL_TOKEN_FLAGS = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}


@dataclass(frozen=True)
class NewSubword:
    """A subword to add to a tokenizer.

    Attributes:
        text: The subword.
        frequency: Its share of the subwords in its language's text.
        parts: The two subwords that it joins. A single character has none.
        sides: The sides whose SentencePiece models get it.
    """

    text: str
    frequency: float
    parts: tuple[str, ...] = ()
    sides: frozenset[bool] = BOTH_SIDES


@dataclass(frozen=True)
class _Changes:
    dropped: Collection[str]
    added: Sequence[NewSubword]
    language_tokens: Sequence[str]
    not_normalized: Collection[str]

    def new_ids(self, old_subwords: Iterable[str]) -> dict[str, int]:
        """Number the old subwords that stay, in their order, and then the new ones."""
        subwords = [*old_subwords, *(subword.text for subword in self.added), *self.language_tokens]
        kept = dict.fromkeys(subword for subword in subwords if subword not in self.dropped)
        return {subword: number for number, subword in enumerate(kept)}


def edited(
    tokenizer: PreTrainedTokenizerBase,
    dropped: Collection[str] = (),
    added: Sequence[NewSubword] = (),
    language_tokens: Sequence[str] = (),
    not_normalized: Collection[str] = (),
) -> PreTrainedTokenizerBase:
    """Return a changed copy of a tokenizer. The subwords that stay keep their order, and the new ones follow them.

    Args:
        tokenizer: The tokenizer to copy.
        dropped: The subwords to remove.
        added: The subwords to add.
        language_tokens: The special tokens to add.
        not_normalized: The characters that the normalizer is to leave as they are.
    """
    changes = _Changes(dropped, added, language_tokens, not_normalized)
    with TemporaryDirectory() as name:
        folder = Path(name)
        tokenizer.save_pretrained(folder)
        if has_backend(tokenizer):
            backend = json.loads(tokenizer.backend_tokenizer.to_str())
            _edit_backend(backend, changes)
            _write_json(folder / "tokenizer.json", backend)
        else:
            _edit_sentencepiece_files(folder, changes)
        _forget_ids_of_special_tokens(folder)
        new_tokenizer = type(tokenizer).from_pretrained(folder)
    new_tokenizer.name_or_path = ""
    return new_tokenizer


def _edit_backend(backend: dict[str, Any], changes: _Changes) -> None:
    """Edit the content of a `tokenizer.json` in place."""
    _edit_normalizer(backend["normalizer"] or {}, changes.not_normalized)
    model = backend["model"]
    special_tokens = sorted(backend["added_tokens"], key=lambda token: token["id"])
    special_texts = [token["content"] for token in special_tokens]

    if model["type"] == "Unigram":
        old_scores = dict(model["vocab"])
        unknown_token = list(old_scores)[model["unk_id"]]
        ids = changes.new_ids([*old_scores, *special_texts])
        scores = {subword.text: math.log(subword.frequency) for subword in changes.added} | old_scores
        model["vocab"] = [[subword, scores.get(subword, UNREACHABLE_SCORE)] for subword in ids]
        model["unk_id"] = ids[unknown_token]
    else:
        ids = changes.new_ids([*_in_order_of_ids(model["vocab"]), *special_texts])
        model["vocab"] = ids
    if model["type"] == "BPE":
        merges = [*model["merges"], *(subword.parts for subword in changes.added if subword.parts)]
        model["merges"] = [
            [left, right] for left, right in merges if left in ids and right in ids and left + right in ids
        ]

    special_tokens += [{"content": token, **_SPECIAL_TOKEN_FLAGS} for token in changes.language_tokens]
    backend["added_tokens"] = [token | {"id": ids[token["content"]]} for token in special_tokens]
    _edit_post_processor(backend["post_processor"] or {}, ids)


def _edit_post_processor(processor: dict[str, Any], ids: dict[str, int]) -> None:
    """Renumber the tokens that are put around a text."""
    for step in processor.get("processors", [processor]):
        for entry in step.get("special_tokens", {}).values():
            entry["ids"] = [ids.get(token, old) for token, old in zip(entry["tokens"], entry["ids"], strict=True)]
        for name in step.keys() & {"cls", "sep"}:
            token, _ = step[name]
            step[name] = [token, ids[token]]


def _edit_normalizer(normalizer: dict[str, Any], not_normalized: Collection[str]) -> None:
    for step in normalizer.get("normalizers", [normalizer]):
        if step.get("precompiled_charsmap"):
            rules = _without_rules_for(not_normalized, base64.b64decode(step["precompiled_charsmap"]))
            step["precompiled_charsmap"] = base64.b64encode(rules).decode()


def _without_rules_for(characters: Collection[str], compiled_rules: bytes) -> bytes:
    """Return SentencePiece's compiled normalization rules, without those that change one of the characters."""
    if not characters or not compiled_rules:
        return compiled_rules
    set_min_log_level(2)  # Compiling the rules would log to standard error.
    spec_class = sentencepiece_model_pb2.NormalizerSpec  # type: ignore[attr-defined]
    rules = SentencePieceNormalizer(normalizer_spec=spec_class(precompiled_charsmap=compiled_rules)).decompile()
    normalizer = SentencePieceNormalizer(norm_map=[rule for rule in rules if rule[0] not in characters])
    return spec_class.FromString(normalizer.serialized_normalizer_spec()).precompiled_charsmap


def _edit_sentencepiece_files(folder: Path, changes: _Changes) -> None:
    """Edit a saved tokenizer whose SentencePiece models split the text, and whose `vocab.json` gives the ids."""
    old_ids = json.loads((folder / "vocab.json").read_bytes())
    _write_json(folder / "vocab.json", changes.new_ids(_in_order_of_ids(old_ids)))
    for file in [*folder.glob("*.spm"), *folder.glob("*.model")]:
        sides = _SIDES_OF_FILE.get(file.name, BOTH_SIDES)
        file.write_bytes(_edited_sentencepiece(file.read_bytes(), changes, sides))


def _edited_sentencepiece(content: bytes, changes: _Changes, sides: frozenset[bool]) -> bytes:
    old = parse_sentencepiece(content)
    new = parse_sentencepiece(content)
    old_rules = old.normalizer_spec.precompiled_charsmap
    new.normalizer_spec.precompiled_charsmap = _without_rules_for(changes.not_normalized, old_rules)

    kept = [entry for entry in old.pieces if entry.piece not in changes.dropped or entry.type != entry.NORMAL]
    del new.pieces[:]
    new.pieces.extend(kept)

    known = {entry.piece for entry in kept}
    lowest_score = min(entry.score for entry in kept)
    added = [subword for subword in changes.added if subword.sides & sides and subword.text not in known]
    for rank, subword in enumerate(added, 1):
        # In BPE, the score gives the order of the merges.
        score = lowest_score - rank if is_bpe(old) else math.log(subword.frequency)
        new.pieces.add(piece=subword.text, score=score)
    return new.SerializeToString()


def _forget_ids_of_special_tokens(folder: Path) -> None:
    """Remove the two records that would give the special tokens their old ids again."""
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    settings.pop("added_tokens_decoder", None)
    _write_json(folder / "tokenizer_config.json", settings)
    (folder / "added_tokens.json").unlink(missing_ok=True)


def _in_order_of_ids(ids: dict[str, int]) -> list[str]:
    return sorted(ids, key=ids.__getitem__)


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
