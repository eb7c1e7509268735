"""The tokenizer of a model that reads with a text encoder's subwords, and writes with subwords of its own."""

import copy
from os import PathLike
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import AutoTokenizer, BatchEncoding, PreTrainedTokenizerBase, TokenizersBackend

from ..config import MlmtConfig
from .sides import SOURCE_FILE, backend_with_first_subwords

_SOURCE_TOKENS = ("pad_token", "unk_token")


class MlmtTokenizer(TokenizersBackend):
    """Encodes `text` as the encoder's own tokenizer does. Everything else, such as `decode`, is about the target.

    Attributes:
        source: The encoder's tokenizer, which also decodes source ids.
    """

    vocab_files_names = {"tokenizer_file": "tokenizer.json", "source_file": SOURCE_FILE}
    _auto_map = {"AutoTokenizer": [None, "modeling_mlmt.MlmtTokenizer"]}

    def __init__(
        self, source: PreTrainedTokenizerBase | None = None, source_file: str | None = None, **options: Any
    ) -> None:
        if source is not None:
            options["source_tokens"] = {name: str(getattr(source, name)) for name in _SOURCE_TOKENS}
        elif source_file is None:
            raise OSError(f"{SOURCE_FILE} is missing")
        super().__init__(**options)
        if source is None:
            source = source_tokenizer(tokenizer_file=source_file, **options["source_tokens"])
        self.source = source
        self._smaller_backends: dict[int, Tokenizer] = {}

    @classmethod
    def convert_to_native_format(cls, trust_remote_code: bool = False, **options: Any) -> dict[str, Any]:
        # Transformers expects a subclass to build its own rules, and would pass on only the subwords of the file.
        return options

    def __call__(
        self, text: Any = None, text_pair: Any = None, text_target: Any = None, **options: Any
    ) -> BatchEncoding:
        """Encode sources, targets or both, with the arguments and the result of any tokenizer of Transformers."""
        if text_target is None:
            return self.source(text, text_pair, **options)
        targets = super().__call__(text_target=text_target, **options)
        if text is None:
            return targets
        options.pop("max_target_length", None)
        sources = self.source(text, text_pair, **options)
        sources["labels"] = targets["input_ids"]
        return sources

    def encode(self, *args: Any, **options: Any) -> list[int]:
        """Return the ids of a source."""
        return self.source.encode(*args, **options)

    def tokenize(self, *args: Any, **options: Any) -> list[str]:
        """Return the subwords of a source."""
        return self.source.tokenize(*args, **options)

    def with_first_subwords(self, count: int) -> "MlmtTokenizer":
        """Return the tokenizer as it was when it had only so many target subwords."""
        if count not in self._smaller_backends:
            self._smaller_backends[count] = backend_with_first_subwords(self.backend_tokenizer, count)
        smaller = copy.copy(self)
        smaller._tokenizer = self._smaller_backends[count]  # type: ignore[assignment]
        return smaller

    def _save_pretrained(
        self,
        save_directory: str | PathLike[str],
        file_names: tuple[str, ...],
        legacy_format: bool | None = None,
        filename_prefix: str | None = None,
    ) -> tuple[str, ...]:
        file = str(Path(save_directory, f"{filename_prefix}-{SOURCE_FILE}" if filename_prefix else SOURCE_FILE))
        self.source.backend_tokenizer.save(file, pretty=False)
        return super()._save_pretrained(save_directory, (*file_names, file), legacy_format, filename_prefix)


def stored_tokenizer(name: str | PathLike[str], config: MlmtConfig) -> PreTrainedTokenizerBase:
    """Load the tokenizer that is stored for a model, without running any code that is stored with it."""
    if config.has_text_encoder:
        return MlmtTokenizer.from_pretrained(name)
    return AutoTokenizer.from_pretrained(name, config=config, trust_remote_code=False)


def source_tokenizer(**options: Any) -> PreTrainedTokenizerBase:
    """Return an encoder's tokenizer as a model holds it, given its backend and its special tokens."""
    return TokenizersBackend(
        split_special_tokens=True,  # A special token that is typed in a sentence stays text.
        clean_up_tokenization_spaces=False,
        model_input_names=["input_ids", "attention_mask"],
        **options,
    )
