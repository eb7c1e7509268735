"""Between text and ids, without the marks that name the languages."""

from collections.abc import Sequence

from transformers import PreTrainedTokenizerBase

from ..config import MlmtConfig
from .punctuation import with_plain_punctuation


def encode_texts(
    tokenizer: PreTrainedTokenizerBase, config: MlmtConfig, texts: Sequence[str], are_targets: bool = False
) -> list[list[int]]:
    """Return each sentence's ids with its end, whatever languages the tokenizer is set to."""
    if not texts:
        return []
    texts = texts if are_targets else [as_source(config, text) for text in texts]
    # MarianTokenizer would take a leading `>>de<<` for a tag, but not after a space.
    texts = [f" {text}" if text.startswith(">>") else text for text in texts]
    options = {"return_attention_mask": False, "verbose": False}
    if config.names_target_in_decoder:
        return [
            [*ids, config.eos_token_id] for ids in tokenizer(texts, add_special_tokens=False, **options)["input_ids"]
        ]
    return tokenizer(**{"text_target" if are_targets else "text": texts}, **options)["input_ids"]


def as_source(config: MlmtConfig, text: str) -> str:
    """Return a text in the form that the model's sources had."""
    return with_plain_punctuation(text) if config.plain_punctuation else text


def has_two_sides(tokenizer: PreTrainedTokenizerBase, config: MlmtConfig) -> bool:
    """Return whether a text gets other ids as a source than as a target."""
    return hasattr(tokenizer, "spm_target") or bool(config.plain_punctuation)


def decode_texts(tokenizer: PreTrainedTokenizerBase, config: MlmtConfig, outputs: Sequence[Sequence[int]]) -> list[str]:
    """Return each output as one line of text."""
    tags = set((config.language_tags or {}).values())  # not every tokenizer counts them as special
    kept = ([one for one in ids if one not in tags] for ids in outputs)
    # Some tokenizers are set to remove the space before punctuation, which French needs.
    texts = (tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False) for ids in kept)
    return [one_line(str(text)) for text in texts]


def one_line(text: str) -> str:
    """Join the lines of a text. Byte pieces can spell a line break, which would shift every later line of a file."""
    return " ".join(text.splitlines()).strip()
