"""Encoding text as ids and decoding it again, without the tags or prefixes that name the languages."""

from collections.abc import Callable, Sequence
from typing import Any

from ..languages import LanguageSettings
from .punctuation import with_plain_punctuation
from .sides import TextTokenizer

CountSubwords = Callable[[Sequence[str]], list[int]]


def encode_texts(
    tokenizer: TextTokenizer, config: LanguageSettings, texts: Sequence[str], are_targets: bool = False
) -> list[list[int]]:
    """Return each sentence's ids with its end token, whatever languages the tokenizer is set to."""
    if not texts:
        return []
    if not are_targets:
        texts = [as_source(config, text) for text in texts]
    # MarianTokenizer would take a leading `>>de<<` for a tag, but not after a space.
    texts = [f" {text}" if text.startswith(">>") else text for text in texts]
    options = {"return_attention_mask": False, "verbose": False}
    if config.names_target_in_decoder and config.names_source:  # Its tokenizer would add a language's token.
        rows = tokenizer(texts, add_special_tokens=False, **options)["input_ids"]
        return [[*ids, config.eos_token_id] for ids in rows]
    if are_targets:
        return tokenizer(text_target=texts, **options)["input_ids"]
    return tokenizer(text=texts, **options)["input_ids"]


def tokenizer_into(target: str | None, tokenizer: Any, config: LanguageSettings) -> TextTokenizer:
    """Return the tokenizer that splits a target into subwords which it can write, and none that were added after it."""
    if not (config.has_text_encoder and config.output_sizes):
        return tokenizer
    size = config.output_sizes.get(config.own_target(target or ""))
    return tokenizer if size is None else tokenizer.with_first_subwords(size)


def subword_counter(tokenizer: TextTokenizer, config: LanguageSettings, are_targets: bool = False) -> CountSubwords:
    """Return a function that counts the subwords of each text, without the tokens around it."""
    around = 2 if config.has_text_encoder and not are_targets else 1

    def count_subwords(texts: Sequence[str]) -> list[int]:
        return [len(ids) - around for ids in encode_texts(tokenizer, config, texts, are_targets)]

    return count_subwords


def as_source(config: LanguageSettings, text: str) -> str:
    """Return a text in the form that the model's sources had in training."""
    return with_plain_punctuation(text) if config.plain_punctuation else text


def has_two_sides(tokenizer: TextTokenizer, config: LanguageSettings) -> bool:
    """Return whether a text gets other ids as a source than as a target."""
    return hasattr(tokenizer, "spm_target") or bool(config.plain_punctuation or config.has_text_encoder)


def decode_texts(tokenizer: TextTokenizer, config: LanguageSettings, outputs: Sequence[Sequence[int]]) -> list[str]:
    """Return each output as one line of text."""
    # Not every tokenizer counts the language tags as special tokens.
    tags = set((config.language_tags or {}).values())
    texts = []
    for output in outputs:
        ids = [token for token in output if token not in tags]
        # Some tokenizers are set to remove the space before punctuation, which French needs.
        text = tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        texts.append(one_line(str(text)))
    return texts


def one_line(text: str) -> str:
    """Join the lines of a text. Byte tokens can spell a line break, which would shift every later line of a file."""
    return " ".join(text.splitlines()).strip()
