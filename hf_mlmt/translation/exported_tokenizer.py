"""The tokenizer of an export, read from the files that Transformers wrote, but without importing Transformers."""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from hf_mlmt.errors import UserError
from hf_mlmt.model.text.sides import SOURCE_FILE, backend_with_first_subwords

BYTE_OFFSET = 3  # ByT5's bytes follow its padding, its end and its unknown token.
_SPECIAL_TOKENS = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")


class ExportedTokenizer(ABC):
    """Has the members of a Transformers tokenizer that the path of text uses."""

    unk_token_id: int | None

    def __call__(
        self,
        text: Sequence[str] | None = None,
        text_target: Sequence[str] | None = None,
        add_special_tokens: bool = True,
        **_: object,
    ) -> dict[str, list[list[int]]]:
        """Encode either sources or targets."""
        texts = text if text_target is None else text_target
        return {"input_ids": self._encode(list(texts or ()), text_target is not None, add_special_tokens)}

    @abstractmethod
    def decode(self, ids: Sequence[int], **_: object) -> str:
        """Return the text of some ids, without the special tokens."""

    @abstractmethod
    def _encode(self, texts: list[str], are_targets: bool, adds_special_tokens: bool) -> list[list[int]]: ...


class _BackendTokenizer(ExportedTokenizer):
    """A `tokenizer.json`. A model on a text encoder has a second one, its `source`."""

    def __init__(self, file: Path, unknown: str | None, splits_special_tokens: bool) -> None:
        self._backend = Tokenizer.from_file(str(file))
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = splits_special_tokens
        self.unk_token_id = self._backend.token_to_id(unknown) if unknown else None
        self._smaller_backends: dict[int, Tokenizer] = {}

    def decode(self, ids: Sequence[int], **_: object) -> str:
        return self._backend.decode(ids, skip_special_tokens=True)

    def with_first_subwords(self, count: int) -> "_BackendTokenizer":
        """Return the tokenizer as it was when it had only so many target subwords."""
        if count not in self._smaller_backends:
            self._smaller_backends[count] = backend_with_first_subwords(self._backend, count)
            self._smaller_backends[count].encode_special_tokens = self._backend.encode_special_tokens
        smaller = copy.copy(self)
        smaller._backend = self._smaller_backends[count]
        return smaller

    def _encode(self, texts: list[str], are_targets: bool, adds_special_tokens: bool) -> list[list[int]]:
        backend = self._backend if are_targets else vars(self).get("source", self)._backend
        return [encoding.ids for encoding in backend.encode_batch_fast(texts, add_special_tokens=adds_special_tokens)]


class _SentencePieceTokenizer(ExportedTokenizer):
    """OPUS-MT's and M2M-100's: SentencePiece splits a text, and `vocab.json` has the ids."""

    def __init__(self, folder: Path, model_files: Sequence[str], settings: dict[str, Any]) -> None:
        from sentencepiece import SentencePieceProcessor

        self._models = [SentencePieceProcessor(model_file=str(folder / name)) for name in model_files]
        self._ids = json.loads((folder / "vocab.json").read_bytes())
        special = {settings.get(name) for name in _SPECIAL_TOKENS}
        self._subwords = {number: subword for subword, number in self._ids.items() if subword not in special}
        self.unk_token_id = self._ids[settings["unk_token"]]
        self._end = self._ids[settings["eos_token"]]

    def decode(self, ids: Sequence[int], **_: object) -> str:
        subwords = [self._subwords[number] for number in ids if number in self._subwords]
        text = self._models[0].decode_pieces(subwords)
        # A subword of the other side's model is given back as it is.
        return text.replace("▁", " ").strip()

    def _encode(self, texts: list[str], are_targets: bool, adds_special_tokens: bool) -> list[list[int]]:
        model = self._models[-1 if are_targets else 0]
        end = [self._end] if adds_special_tokens else []
        split_texts = (model.encode(text, out_type=str) for text in texts)
        return [[self._ids.get(subword, self.unk_token_id) for subword in split] + end for split in split_texts]


class ByteTokenizer(ExportedTokenizer):
    """ByT5's."""

    unk_token_id = 2

    def decode(self, ids: Sequence[int], **_: object) -> str:
        values = (number - BYTE_OFFSET for number in ids)
        return bytes(value for value in values if 0 <= value < 256).decode(errors="ignore")

    def _encode(self, texts: list[str], are_targets: bool, adds_special_tokens: bool) -> list[list[int]]:
        end = [1] if adds_special_tokens else []
        return [[byte + BYTE_OFFSET for byte in text.encode()] + end for text in texts]


def exported_tokenizer(folder: Path) -> ExportedTokenizer:
    """Open the tokenizer in an export's folder."""
    try:
        return _open_tokenizer(folder, json.loads((folder / "tokenizer_config.json").read_bytes()))
    except Exception as error:  # The library `tokenizers` raises nothing more specific.
        raise UserError(f"The tokenizer in {folder} cannot be read ({error}). Run mlmt export again.") from None


def _open_tokenizer(folder: Path, settings: dict[str, Any]) -> ExportedTokenizer:
    match settings.get("tokenizer_class"):
        case "ByT5Tokenizer":
            return ByteTokenizer()
        case "MarianTokenizer":
            return _SentencePieceTokenizer(folder, ["source.spm", "target.spm"], settings)
        case "M2M100Tokenizer":
            return _SentencePieceTokenizer(folder, ["sentencepiece.bpe.model"], settings)
    splits = settings.get("split_special_tokens", False)
    tokenizer = _BackendTokenizer(folder / "tokenizer.json", settings.get("unk_token"), splits)
    if "source_tokens" in settings:
        unknown = settings["source_tokens"]["unk_token"]
        vars(tokenizer)["source"] = _BackendTokenizer(folder / SOURCE_FILE, unknown, splits_special_tokens=True)
    return tokenizer
