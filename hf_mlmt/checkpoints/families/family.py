"""What a family's table holds."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.vocabulary.subwords import vocabulary_of
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.languages import language_code

Values = Mapping[str, object]


@dataclass(frozen=True)
class Family:
    model_type: str
    names: str  # as users know them
    fixed: Values  # the fields of our config that all its models have alike
    fields: Mapping[str, str]  # the stock name of each field that is copied
    weights: Mapping[str, str]  # substitutions that turn our weights' names, without copy numbers, into the stock ones
    read: Callable[[PreTrainedConfig, PreTrainedTokenizerBase], Values]  # our other fields, above all the languages
    write: Callable[[MlmtConfig, PreTrainedTokenizerBase, str | None], Values]  # the other stock fields
    new_token: str = ">>{code}<<"  # the form of a new language's token

    def stock_name(self, name: str) -> str:
        """Return the stock name of one of our weights."""
        name = re.sub(r"(?<!layers)\.0(?=\.)", "", name)
        for pattern, replacement in self.weights.items():
            name = re.sub(pattern, replacement, name)
        return name


def same(*names: str) -> dict[str, str]:
    """Return the entries of `fields` for those that have our name."""
    return {name: name for name in names}


def language_tokens(tokenizer: PreTrainedTokenizerBase, pattern: str) -> dict[str, int]:
    """Return the id of each language, for the tokens that match a pattern whose first group is the code."""
    vocabulary = vocabulary_of(tokenizer)
    spelled = {found[1]: vocabulary[token] for token in vocabulary if (found := re.fullmatch(pattern, token))}
    return {code: spelled[name] for code, name in by_code(spelled).items()}


def by_code(spellings: Iterable[str]) -> dict[str, str]:
    """Give each spelling our code for it. Of two for one language, such as pt and por, the longer keeps its own."""
    codes: dict[str, str] = {}
    for name in sorted(spellings, key=lambda name: (len(name), name)):
        choices = [language_code(name), name.lower().replace("_", "-"), name]
        codes[next(code for code in choices if code and code not in codes)] = name
    return codes
