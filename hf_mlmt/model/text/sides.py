"""What the path of text needs of a tokenizer. One of Transformers has it, and so has that of an export."""

import json
from typing import Any, Protocol, TypeVar

from tokenizers import Tokenizer

SOURCE_FILE = "source_tokenizer.json"


class TextTokenizer(Protocol):
    """The members have the arguments and the results that they have in Transformers."""

    @property
    def unk_token_id(self) -> Any: ...

    def __call__(self, *args: Any, **options: Any) -> Any: ...

    def decode(self, *args: Any, **options: Any) -> Any: ...


_AnyTokenizer = TypeVar("_AnyTokenizer", bound=TextTokenizer)


def source_side(tokenizer: _AnyTokenizer) -> _AnyTokenizer:
    """Return the tokenizer that knows the ids of sources. Most tokenizers know those of both sides."""
    return vars(tokenizer).get("source", tokenizer)


def backend_with_first_subwords(backend: Tokenizer, count: int) -> Tokenizer:
    """Return a Unigram tokenizer as it was when it had only so many subwords."""
    spec = json.loads(backend.to_str())
    del spec["model"]["vocab"][count:]
    spec["added_tokens"] = [token for token in spec["added_tokens"] if token["id"] < count]
    return Tokenizer.from_str(json.dumps(spec))
