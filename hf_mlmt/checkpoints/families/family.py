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
    """How the config and the weights of a stock model type correspond to ours.

    Attributes:
        model_type: The `model_type` in the stock config.
        names: The models of this type, as users know them.
        fixed: The fields of our config that all these models have alike.
        fields: The stock name of each field of our config that is copied.
        weights: Substitutions that turn our weights' names, without copy numbers, into the stock ones.
        read: Returns our config's other fields, above all the languages.
        write: Returns the stock config's other fields, for one target or for all.
        new_token: The form of a new language's token.
    """

    model_type: str
    names: str
    fixed: Values
    fields: Mapping[str, str]
    weights: Mapping[str, str]
    read: Callable[[PreTrainedConfig, PreTrainedTokenizerBase], Values]
    write: Callable[[MlmtConfig, PreTrainedTokenizerBase, str | None], Values]
    new_token: str = ">>{code}<<"

    def stock_name(self, name: str) -> str:
        """Return the stock name of one of our weights."""
        name = re.sub(r"(?<!layers)\.0(?=\.)", "", name)  # the number of the copy, but not that of the layer
        for pattern, replacement in self.weights.items():
            name = re.sub(pattern, replacement, name)
        return name


@dataclass(frozen=True)
class EncoderFamily:
    """Text encoders, which have BERT's layers and no decoder. `text_encoder/conversion.py` has their names for those.

    Attributes:
        model_types: The `model_type` in their stock configs.
        names: The models of these types, as users know them.
        first_position: Returns the row of the stock position table that a sentence's first token gets.
    """

    model_types: tuple[str, ...]
    names: str
    first_position: Callable[[PreTrainedConfig], int]


def same(*names: str) -> dict[str, str]:
    """Return the entries of `fields` for those that have our name."""
    return {name: name for name in names}


def language_tokens(tokenizer: PreTrainedTokenizerBase, pattern: str) -> dict[str, int]:
    """Return the id of each language, for the tokens that match a pattern whose first group is the code."""
    id_by_spelling = {}
    for token, token_id in vocabulary_of(tokenizer).items():
        match = re.fullmatch(pattern, token)
        if match:
            id_by_spelling[match[1]] = token_id
    return {code: id_by_spelling[spelling] for code, spelling in by_code(id_by_spelling).items()}


def by_code(spellings: Iterable[str]) -> dict[str, str]:
    """Give each spelling our code for it. Of two for one language, such as pt and por, the longer keeps its own."""
    codes: dict[str, str] = {}
    for name in sorted(spellings, key=lambda name: (len(name), name)):
        choices = [language_code(name), name.lower().replace("_", "-"), name]
        codes[next(code for code in choices if code and code not in codes)] = name
    return codes
