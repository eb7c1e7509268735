"""What a tokenizer's subwords are, whichever library implements it.

A tokenizer has either a backend from the `tokenizers` library, or SentencePiece models, or only bytes.
"""

import json
from typing import Any, Literal

from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2
from transformers import PreTrainedTokenizerBase

Algorithm = Literal["bpe", "unigram", "wordpiece", "bytes"]
# WordPiece writes this before each subword that does not begin a word.
CONTINUATION = "##"
_BACKEND_ALGORITHMS: dict[str, Algorithm] = {"BPE": "bpe", "WordPiece": "wordpiece"}
# SentencePiece builds its message classes when it is imported, so a type checker cannot see them.
SentencePieceProto = Any


def vocabulary_of(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """Return the id of every subword, and of the language tokens that M2M-100's tokenizer keeps apart."""
    return tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})


def has_backend(tokenizer: PreTrainedTokenizerBase) -> bool:
    """Return whether the `tokenizers` library implements a tokenizer."""
    return hasattr(tokenizer, "backend_tokenizer")


def algorithm_of(tokenizer: PreTrainedTokenizerBase) -> Algorithm:
    """Return how a tokenizer splits words. One that only spells bytes, as ByT5's does, has no subwords to change."""
    if has_backend(tokenizer):
        return _BACKEND_ALGORITHMS.get(type(tokenizer.backend_tokenizer.model).__name__, "unigram")
    protos = _sentencepiece_protos(tokenizer)
    if not protos:
        return "bytes"
    return "bpe" if any(is_bpe(proto) for proto in protos) else "unigram"


def without_continuation(subword: str) -> str:
    """Return a subword without WordPiece's mark."""
    return subword.removeprefix(CONTINUATION) or subword


def has_model_per_side(tokenizer: PreTrainedTokenizerBase) -> bool:
    """Return whether sources and targets are split by different SentencePiece models, as in OPUS-MT."""
    return len(_sentencepiece_models(tokenizer)) == 2


def frequency_ranks(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """Return each subword's rank by frequency, from 0. The ids will not do, since some are in alphabetical order."""
    ranks: dict[str, int] = {}
    for subwords in _subwords_by_frequency(tokenizer):
        for rank, subword in enumerate(subwords):
            ranks[subword] = min(rank, ranks.get(subword, rank))
    return ranks


def _subwords_by_frequency(tokenizer: PreTrainedTokenizerBase) -> list[list[str]]:
    """Return the subwords of each of a tokenizer's models, the most frequent first."""
    if not has_backend(tokenizer):
        lists = []
        for proto in _sentencepiece_protos(tokenizer):
            entries = sorted(proto.pieces, key=lambda entry: -entry.score)
            lists.append([entry.piece for entry in entries])
        return lists
    model = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    if model["type"] == "Unigram":
        scored = sorted(model["vocab"], key=lambda entry: -entry[1])
        return [[subword for subword, _ in scored]]
    if model["type"] == "WordPiece":  # It has no other record of them than its ids.
        return [sorted(model["vocab"], key=model["vocab"].get)]
    # BPE learns its merges in the order of their frequency.
    return [list(dict.fromkeys(left + right for left, right in model["merges"]))]


def unknown_subwords(tokenizer: PreTrainedTokenizerBase, text: str, is_target: bool) -> dict[str, bool]:
    """Return what the `<unk>` tokens of a text stand for, and for each whether it lacks only an id.

    That is true of a subword that the SentencePiece model knows and the vocabulary omits. All else is a character.
    """
    if has_backend(tokenizer):
        characters = set(normalized(tokenizer, text))
        backend = tokenizer.backend_tokenizer
        return {character: False for character in characters if backend.token_to_id(character) is None}
    model = _sentencepiece_models(tokenizer)[-1 if is_target else 0]
    lacks_only_id: dict[str, bool] = {}
    for subword in model.encode(text, out_type=str):
        if tokenizer.convert_tokens_to_ids(subword) != tokenizer.unk_token_id:
            continue
        if model.is_unknown(model.piece_to_id(subword)):
            for character in subword:
                lacks_only_id[character] = False
        else:
            lacks_only_id[subword] = True
    return lacks_only_id


def normalized(tokenizer: PreTrainedTokenizerBase, text: str) -> str:
    """Return a text in the characters that the tokenizer's subwords are written in."""
    if not has_backend(tokenizer):
        return "".join(model.normalize(text) for model in _sentencepiece_models(tokenizer))
    backend = tokenizer.backend_tokenizer
    if backend.normalizer:
        text = backend.normalizer.normalize_str(text)
    if backend.pre_tokenizer:
        text = "".join(word for word, _ in backend.pre_tokenizer.pre_tokenize_str(text))
    return text


def parse_sentencepiece(content: bytes) -> SentencePieceProto:
    """Return the content of a SentencePiece model's file as a message that can be read and edited."""
    return sentencepiece_model_pb2.ModelProto.FromString(content)  # type: ignore[attr-defined]


def is_bpe(proto: SentencePieceProto) -> bool:
    """Return whether a SentencePiece model uses BPE, and not Unigram."""
    return proto.trainer_spec.model_type == proto.trainer_spec.BPE


def _sentencepiece_models(tokenizer: PreTrainedTokenizerBase) -> list[SentencePieceProcessor]:
    attributes = vars(tokenizer)
    return [attributes[name] for name in ("spm_source", "spm_target", "sp_model") if name in attributes]


def _sentencepiece_protos(tokenizer: PreTrainedTokenizerBase) -> list[SentencePieceProto]:
    return [parse_sentencepiece(model.serialized_model_proto()) for model in _sentencepiece_models(tokenizer)]
