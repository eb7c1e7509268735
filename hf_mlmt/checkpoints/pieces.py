"""Dropping and adding the pieces of a tokenizer, which keeps its class and its rules."""

import base64
import json
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from sentencepiece import SentencePieceNormalizer, SentencePieceProcessor, sentencepiece_model_pb2, set_min_log_level
from transformers import PreTrainedTokenizerBase

NEVER = -1e4  # the Unigram score of a token that no text should be cut into
Algorithm = Literal["bpe", "unigram", "bytes"]


@dataclass(frozen=True)
class NewPiece:
    text: str
    share: float  # of the pieces in its language's text
    parts: tuple[str, ...] = ()  # the two pieces that it joins; none for a character
    sides: frozenset[bool] = frozenset([False, True])  # whose SentencePiece model gets it; True is the target's


def vocabulary_of(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """Return the id of every piece. M2M-100's tokenizer keeps its language tokens apart."""
    return tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})


def algorithm_of(tokenizer: PreTrainedTokenizerBase) -> Algorithm:
    """Return how a tokenizer cuts words. One that only spells bytes, as ByT5's does, has no pieces to change."""
    if hasattr(tokenizer, "backend_tokenizer"):
        return "bpe" if type(tokenizer.backend_tokenizer.model).__name__ == "BPE" else "unigram"
    models = [_parsed(model.serialized_model_proto()) for model in _sentencepiece_models(tokenizer)]
    return "bytes" if not models else "bpe" if any(map(_is_bpe, models)) else "unigram"


def has_model_per_side(tokenizer: PreTrainedTokenizerBase) -> bool:
    """Return whether sources and targets are cut by different SentencePiece models, as in OPUS-MT."""
    return len(_sentencepiece_models(tokenizer)) == 2


def frequency_ranks(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """Return each piece's rank by its frequency, from 0. The ids say nothing: some are in alphabetical order."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        models = [_parsed(model.serialized_model_proto()) for model in _sentencepiece_models(tokenizer)]
        orders = [[piece.piece for piece in sorted(model.pieces, key=lambda piece: -piece.score)] for model in models]
    elif (model := json.loads(tokenizer.backend_tokenizer.to_str())["model"])["type"] == "Unigram":
        orders = [[piece for piece, _ in sorted(model["vocab"], key=lambda entry: -entry[1])]]
    else:
        orders = [list(dict.fromkeys(left + right for left, right in model["merges"]))]
    ranks: dict[str, int] = {}
    for order in orders:
        ranks |= {piece: min(rank, ranks.get(piece, rank)) for rank, piece in enumerate(order)}
    return ranks


def unknown_pieces(tokenizer: PreTrainedTokenizerBase, text: str, is_target: bool) -> dict[str, bool]:
    """Return what a text's `<unk>` stand for. Each is a character, or else a gap: a piece that only lacks its id."""
    if hasattr(tokenizer, "backend_tokenizer"):
        characters = set(as_cut(tokenizer, text))
        return {one: False for one in characters if tokenizer.backend_tokenizer.token_to_id(one) is None}
    model = _sentencepiece_models(tokenizer)[-1 if is_target else 0]
    found: dict[str, bool] = {}
    for piece in model.encode(text, out_type=str):
        if tokenizer.convert_tokens_to_ids(piece) == tokenizer.unk_token_id:
            found |= dict.fromkeys(piece, False) if model.is_unknown(model.piece_to_id(piece)) else {piece: True}
    return found


def as_cut(tokenizer: PreTrainedTokenizerBase, text: str) -> str:
    """Return a text in the characters that the tokenizer's pieces are written in."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        return "".join(model.normalize(text) for model in _sentencepiece_models(tokenizer))
    backend = tokenizer.backend_tokenizer
    text = backend.normalizer.normalize_str(text) if backend.normalizer else text
    return "".join(word for word, _ in backend.pre_tokenizer.pre_tokenize_str(text)) if backend.pre_tokenizer else text


def edited(
    tokenizer: PreTrainedTokenizerBase,
    dropped: Collection[str] = (),
    added: Sequence[NewPiece] = (),
    language_tokens: Sequence[str] = (),
    not_normalized: Collection[str] = (),
) -> PreTrainedTokenizerBase:
    """Return a new tokenizer. The pieces that stay keep their order, and the new ones follow them.

    Args:
        not_normalized: Characters that its normaliser is to leave as they are.
    """
    with TemporaryDirectory() as name:
        tokenizer.save_pretrained(folder := Path(name))
        if hasattr(tokenizer, "backend_tokenizer"):
            spec = json.loads(tokenizer.backend_tokenizer.to_str())
            _edit_normalizer(spec["normalizer"] or {}, not_normalized)
            _write(folder / "tokenizer.json", _edited_backend(spec, dropped, added, language_tokens))
        else:
            old = json.loads((folder / "vocab.json").read_bytes())
            pieces = [*sorted(old, key=old.get), *(piece.text for piece in added), *language_tokens]
            _write(folder / "vocab.json", _numbered(piece for piece in pieces if piece not in dropped))
            for file in [*folder.glob("*.spm"), *folder.glob("*.model")]:
                sides = {"source.spm": {False}, "target.spm": {True}}.get(file.name, {False, True})
                own = [piece for piece in added if piece.sides & sides]
                file.write_bytes(_edited_sentencepiece(file.read_bytes(), dropped, own, not_normalized))
        # These two would give the special tokens their old ids.
        settings = json.loads((folder / "tokenizer_config.json").read_bytes())
        _write(folder / "tokenizer_config.json", {k: v for k, v in settings.items() if k != "added_tokens_decoder"})
        (folder / "added_tokens.json").unlink(missing_ok=True)
        new = type(tokenizer).from_pretrained(folder)
    new.name_or_path = ""
    return new


def _edited_backend(
    spec: dict[str, Any], dropped: Collection[str], added: Sequence[NewPiece], language_tokens: Sequence[str]
) -> dict[str, Any]:
    model, specials = spec["model"], sorted(spec["added_tokens"], key=lambda token: token["id"])
    old = dict(model["vocab"])  # each piece's score in a Unigram model, and its id in BPE
    order = list(old) if model["type"] == "Unigram" else sorted(old, key=old.__getitem__)
    pieces = [*order, *(token["content"] for token in specials), *(piece.text for piece in added), *language_tokens]
    ids = _numbered(piece for piece in pieces if piece not in dropped)
    if model["type"] == "Unigram":
        scores = {piece.text: math.log(piece.share) for piece in added} | old
        model |= {"vocab": [[piece, scores.get(piece, NEVER)] for piece in ids], "unk_id": ids[order[model["unk_id"]]]}
    else:
        merges = [*model["merges"], *(piece.parts for piece in added if piece.parts)]
        model |= {"vocab": ids, "merges": [[a, b] for a, b in merges if a in ids and b in ids and a + b in ids]}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    specials += [{"content": token, **flags} for token in language_tokens]
    return spec | {"added_tokens": [token | {"id": ids[token["content"]]} for token in specials]}


def _edit_normalizer(spec: dict[str, Any], not_normalized: Collection[str]) -> None:
    for step in spec.get("normalizers", [spec]):
        if step.get("precompiled_charsmap"):
            rules = _without_rules_for(not_normalized, base64.b64decode(step["precompiled_charsmap"]))
            step["precompiled_charsmap"] = base64.b64encode(rules).decode()


def _without_rules_for(characters: Collection[str], compiled: bytes) -> bytes:
    """Return SentencePiece's compiled normalisation rules, without those that change one of the characters."""
    if not (characters and compiled):
        return compiled
    set_min_log_level(2)
    spec_class = sentencepiece_model_pb2.NormalizerSpec  # type: ignore[attr-defined]
    rules = SentencePieceNormalizer(normalizer_spec=spec_class(precompiled_charsmap=compiled)).decompile()
    kept = SentencePieceNormalizer(norm_map=[rule for rule in rules if rule[0] not in characters])
    return spec_class.FromString(kept.serialized_normalizer_spec()).precompiled_charsmap


def _edited_sentencepiece(
    content: bytes, dropped: Collection[str], added: Sequence[NewPiece], not_normalized: Collection[str]
) -> bytes:
    model = _parsed(content)
    kept = [piece for piece in model.pieces if piece.piece not in dropped or piece.type != piece.NORMAL]
    new, known, lowest = _parsed(content), {piece.piece for piece in kept}, min(piece.score for piece in kept)
    new.normalizer_spec.precompiled_charsmap = _without_rules_for(
        not_normalized, model.normalizer_spec.precompiled_charsmap
    )
    del new.pieces[:]
    new.pieces.extend(kept)
    for rank, piece in enumerate((piece for piece in added if piece.text not in known), 1):
        # In BPE the score is the order of merging.
        new.pieces.add(piece=piece.text, score=lowest - rank if _is_bpe(model) else math.log(piece.share))
    return new.SerializeToString()


def _sentencepiece_models(tokenizer: PreTrainedTokenizerBase) -> list[SentencePieceProcessor]:
    return [vars(tokenizer)[name] for name in ("spm_source", "spm_target", "sp_model") if name in vars(tokenizer)]


def _parsed(content: bytes) -> Any:
    return sentencepiece_model_pb2.ModelProto.FromString(content)  # type: ignore[attr-defined]


def _is_bpe(model: Any) -> bool:
    return model.trainer_spec.model_type == model.trainer_spec.BPE


def _numbered(pieces: Iterable[str]) -> dict[str, int]:
    return {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}


def _write(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
