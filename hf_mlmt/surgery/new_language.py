"""A new target language for a trained model, with modules of its own."""

import logging
from collections.abc import Sequence
from typing import Any

import torch

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.copying import copy_weights
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.routed import Routed
from hf_mlmt.model.sharing import PARTS, shared_parts

log = logging.getLogger(__name__)

MOST_SPELLED = 0.1  # of a language's pieces, that may be bytes or unknown without a warning


def add_language(model: Any, language: str, like: str, sharing: str | Sequence[str]) -> MlmtForConditionalGeneration:
    """Until it is trained, the new language translates as `like` does. The others' output stays as it was.

    A model that has groups keeps them and their sharing. One that has none is split by `sharing`.
    """
    config, plan = model.config, model.config.sharing_plan()
    known = config.target_languages()
    if not known:
        raise UserError(
            "This model takes no tag, so it has room for one target language. To turn it to another, fine-tune it: "
            "mlmt train training.init_from=MODEL."
        )
    if language in known:
        raise UserError(f"The model has {language} already. To improve it, use mlmt train training.init_from=MODEL.")
    if like not in known:
        raise unknown("target language", like, known, "in --like")
    if plan.routes and shared_parts(sharing) != plan.shared:
        raise UserError(f"The model is split by {config.sharing}, which the new language must follow.")
    if shared_parts(sharing) == set(PARTS):
        raise UserError("A new language needs modules of its own, so the sharing cannot be full.")
    changes = {
        "language_tags": config.language_tags | {language: config.vocab_size + len(config.added_languages())},
        "language_groups": [*(map(list, plan.groups) if plan.routes else [known]), [language]],
        "sharing": sharing if isinstance(sharing, str) else list(sharing),
    }
    grown = MlmtForConditionalGeneration(MlmtConfig(**config.to_dict() | changes)).to(model.device, model.dtype)
    copy_weights(model, grown, like={language: like})
    embedding = model.encoder.embedding.of(plan.group_of(like)).weight
    tags = torch.cat([embedding, *(added[0].weight for added in model.encoder.added_tags)])
    new_tag: Any = grown.encoder.added_tags[-1]
    new_tag[0].load_state_dict({"weight": tags[config.tag_ids(like)]})
    new_embedding: Any = grown.decoder.added_embeddings[-1]
    new_embedding[0].load_state_dict(model._target_embedding().of(plan.group_of(like)).state_dict())
    grown.generation_config = model.generation_config
    return grown.train(model.training)


def train_only_newest(model: Any) -> None:
    """Freeze all but the tag and the modules of the language that was added last."""
    model.requires_grad_(False)
    for module in model.modules():
        if isinstance(module, Routed) and len(module) > 1:
            module[-1].requires_grad_(True)
    if model.decoder.embedding is not None:  # an added language has another
        model.decoder.embedding.requires_grad_(False)
    model.encoder.added_tags[-1].requires_grad_(True)
    model.decoder.added_embeddings[-1].requires_grad_(True)


def warn_of_poor_split(tokenizer: Any, language: str, texts: list[str]) -> None:
    pieces = [
        piece for ids in tokenizer(text_target=texts)["input_ids"] for piece in tokenizer.convert_ids_to_tokens(ids)
    ]
    spelled = sum(piece.startswith("<0x") for piece in pieces) / len(pieces)
    lost = pieces.count(tokenizer.unk_token) / len(pieces)
    if lost > MOST_SPELLED / 10:
        log.warning(f"The vocabulary cannot write {language}: {lost:.0%} of its pieces are unknown, and will be lost.")
    elif spelled > MOST_SPELLED:
        log.warning(
            f"The vocabulary splits {language} badly: {spelled:.0%} of its pieces are single bytes, and a sentence has "
            f"{len(pieces) / len(texts):.0f}. Nothing is lost, but a new model with {language} would do better."
        )
