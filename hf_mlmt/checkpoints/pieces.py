"""Dropping and adding the pieces of a tokenizer, which keeps its class and its rules."""

import json
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2
from transformers import PreTrainedTokenizerBase

NEVER = -1e4  # the Unigram score of a token that no text should be cut into
Algorithm = Literal["bpe", "unigram", "bytes"]


@dataclass(frozen=True)
class NewPiece:
    text: str
    share: float  # of the pieces in its language's text
    parts: tuple[str, ...] = ()  # the two pieces that it joins; none for a character


def vocabulary_of(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """Return the id of every piece. M2M-100's tokenizer keeps its language tokens apart."""
    return tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})


def algorithm_of(tokenizer: PreTrainedTokenizerBase) -> Algorithm:
    """Return how a tokenizer cuts words. One that only spells bytes, as ByT5's does, has no pieces to change."""
    if hasattr(tokenizer, "backend_tokenizer"):
        return "bpe" if type(tokenizer.backend_tokenizer.model).__name__ == "BPE" else "unigram"
    models = [_parsed(model.serialized_model_proto()) for model in _sentencepiece_models(tokenizer)]
    return "bytes" if not models else "bpe" if any(map(_is_bpe, models)) else "unigram"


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
) -> PreTrainedTokenizerBase:
    """Return a new tokenizer. The pieces that stay keep their order, and the new ones follow them."""
    with TemporaryDirectory() as name:
        tokenizer.save_pretrained(folder := Path(name))
        if hasattr(tokenizer, "backend_tokenizer"):
            spec = json.loads(tokenizer.backend_tokenizer.to_str())
            _write(folder / "tokenizer.json", _edited_backend(spec, dropped, added, language_tokens))
        else:
            old = json.loads((folder / "vocab.json").read_bytes())
            pieces = [*sorted(old, key=old.get), *(piece.text for piece in added), *language_tokens]
            _write(folder / "vocab.json", _numbered(piece for piece in pieces if piece not in dropped))
            for file in [*folder.glob("*.spm"), *folder.glob("*.model")]:
                file.write_bytes(_edited_sentencepiece(file.read_bytes(), dropped, added))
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


def _edited_sentencepiece(content: bytes, dropped: Collection[str], added: Sequence[NewPiece]) -> bytes:
    model = _parsed(content)
    kept = [piece for piece in model.pieces if piece.piece not in dropped or piece.type != piece.NORMAL]
    new, known, lowest = _parsed(content), {piece.piece for piece in kept}, min(piece.score for piece in kept)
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
