"""Opening a stock tokenizer so that it gives the ids that its model was trained on."""

import json

from tokenizers import Tokenizer, decoders
from transformers import PreTrainedTokenizerBase, TokenizersBackend

from hf_mlmt.errors import UserError


def refuse_if_empty(tokenizer: PreTrainedTokenizerBase, name: object) -> None:
    """Refuse the tokenizer that Transformers makes up when the file with the subwords is missing."""
    subwords = len(tokenizer) - len(tokenizer.get_added_vocab())
    if subwords <= 1 and hasattr(tokenizer, "backend_tokenizer"):
        raise UserError(
            f"The tokenizer of {name} has no subwords, and would make <unk> of every word. Copy the model's "
            "tokenizer.json or its SentencePiece file there too."
        )


def set_splits_special_tokens(tokenizer: PreTrainedTokenizerBase, splits: bool) -> None:
    """Set whether a special token that is typed, such as `</s>`, stays text. The setting is saved too."""
    tokenizer.split_special_tokens = splits
    tokenizer.init_kwargs["split_special_tokens"] = splits


def with_own_unknown_id(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """Return a tokenizer that does not end a sentence at a character that it lacks.

    `T5Tokenizer` gives such a character the id 2, which is MADLAD-400's `</s>`, and ignores that model's byte subwords.
    """
    if type(tokenizer).__name__ != "T5Tokenizer" or tokenizer.unk_token_id == 2:
        return tokenizer
    spec = json.loads(tokenizer.backend_tokenizer.to_str())
    spec["model"] |= {"unk_id": tokenizer.unk_token_id, "byte_fallback": "<0x80>" in tokenizer.get_vocab()}
    backend = Tokenizer.from_str(json.dumps(spec))
    backend.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    specials = {name: getattr(tokenizer, name) for name in ("unk_token", "eos_token", "pad_token")}
    mended = TokenizersBackend(tokenizer_object=backend, **specials)
    mended.name_or_path = tokenizer.name_or_path
    return mended
