"""The sentence before the source by which T5 is told a pair."""

from transformers import PreTrainedTokenizerBase

from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.pairs import Pair

DEFAULT_TEMPLATE = "translate {source} to {language}: "


def prefix_text(template: str, pair: Pair) -> str:
    """Fill in a template for a pair."""
    values = {"language": language_name(pair.tgt), "source": language_name(pair.src), "code": pair.tgt}
    text = template
    for name, value in values.items():
        text = text.replace(f"{{{name}}}", value)
    if "{" in text:
        raise UserError(f"The prefix '{template}' may hold only {{language}}, {{source}} and {{code}}.")
    return text


def prefix_ids(tokenizer: PreTrainedTokenizerBase, text: str) -> list[int]:
    """Return the ids that a prefix adds to a sentence's. Alone, its last space might become a subword of its own."""
    word, with_prefix = tokenizer(["a", f"{text.rstrip()} a"], add_special_tokens=False)["input_ids"]
    return with_prefix[: len(with_prefix) - len(word)]
