"""A new target language for a trained model, with modules of its own."""

from collections.abc import Sequence
from typing import Any

import torch

from hf_mlmt.checkpoints.checkpoint import Checkpoint, record_spellings
from hf_mlmt.checkpoints.copying import rebuilt
from hf_mlmt.checkpoints.languages import own_codes, plan_with, with_tokens
from hf_mlmt.checkpoints.prefixes import prefix_ids, prefix_text
from hf_mlmt.checkpoints.vocabulary.losses import without_losses
from hf_mlmt.checkpoints.vocabulary.subwords import vocabulary_of
from hf_mlmt.checkpoints.vocabulary.texts import Text
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.sharing.plan import PARTS, shared_parts
from hf_mlmt.model.sharing.routed import Routed
from hf_mlmt.settings.pairs import Pair


def add_language(
    checkpoint: Checkpoint,
    language: str,
    like: str,
    sharing: str | Sequence[str],
    sources: Sequence[str] = (),
    texts: Sequence[Text] = (),
) -> Checkpoint:
    """Return a model in which the new language starts with the weights of `like`, and the others' output is the same.

    A model that has groups keeps them and their sharing. One that has none is split by `sharing`. What a plan gives
    `like` is shared with the new language. `sources` are the
    languages that it will translate from, and the vocabulary gains the characters of `texts` that it would lose.
    """
    config = checkpoint.config
    if config.naming == "tag" and not config.offered_targets():
        config.untagged_language = like
    known, plan = config.target_languages() or config.offered_targets(), config.sharing_plan()
    like = own_codes(known, [like])[like]
    _check(config, known, language, like, sharing)
    old_size, old_pieces = config.vocab_size, vocabulary_of(checkpoint.tokenizer)
    checkpoint, _ = without_losses(checkpoint, texts)
    if config.names_target_in_decoder:
        checkpoint = with_tokens(checkpoint, [code for code in own_codes(known, sources).values() if code not in known])
        checkpoint = with_tokens(checkpoint, [language], like)
    groups = config.sharing_plan().strategy_groups if plan.is_split else [config.target_languages() or known]
    others = [[name for name in group if name != language] for group in groups]
    changes = {
        "language_groups": [*others, [language]],
        "plan": plan_with(config.plan, [language], like),
        "sharing": sharing if isinstance(sharing, str) else list(sharing),
        "added_targets": [*config.added_languages(), language],
        "untrained_targets": [name for name in config.untrained_targets or () if name != language] or None,
        **_naming(checkpoint, language, sources),
    }
    # M2M-100's tokenizer keeps its language tokens last, so there the old pieces are not the first ones.
    if config.vocab_size != old_size and old_pieces.items() <= vocabulary_of(checkpoint.tokenizer).items():
        size = 1 + max(one for one in old_pieces.values() if one < old_size)
        changes["output_sizes"] = {name: size for group in others for name in group} | (config.output_sizes or {})
    model = rebuilt(checkpoint.model, config.changed(**changes), like={language: like})
    _start_own_tables(model, checkpoint.model, like)
    record_spellings(model.config)
    return Checkpoint(model, checkpoint.tokenizer)


def train_only_newest(model: MlmtForConditionalGeneration) -> None:
    """Freeze all but the tag and the modules of the language that was added last."""
    model.requires_grad_(False)
    for name, module in model.named_modules():
        is_unused = name in ("decoder.embedding", "decoder.projection")  # an added language has others
        if (
            isinstance(module, Routed)
            and len(module) > 1
            and module.owners.count(module.owners[-1]) == 1
            and not is_unused
        ):
            module[-1].requires_grad_(True)
    for added in (model.encoder.added_tags, model.decoder.added_embeddings, model.decoder.added_projections):
        added[-1:].requires_grad_(True)


def _check(config: MlmtConfig, known: list[str], language: str, like: str, sharing: str | Sequence[str]) -> None:
    plan = config.sharing_plan()
    if language in known:
        raise UserError(f"The model has {language} already. To improve it, use mlmt train training.init_from=MODEL.")
    if like not in known:
        raise unknown("target language", like, known, "in --like")
    if plan.is_split and shared_parts(sharing) != plan.shared:
        raise UserError(f"The model is split by {config.sharing}, which the new language must follow.")
    if shared_parts(sharing) == set(PARTS):
        raise UserError("A new language needs modules of its own, so the sharing cannot be full.")


def _naming(checkpoint: Checkpoint, language: str, sources: Sequence[str]) -> dict[str, object]:
    """Return the changes to the config by which the model is told the new language."""
    config = checkpoint.config
    if config.naming == "tag":
        tag = config.vocab_size + len(config.tags_outside_vocabulary())
        return {"language_tags": (config.language_tags or {}) | {language: tag}}
    if config.naming == "prefix":
        pairs = [Pair(source, language) for source in sources]
        texts = {str(pair): prefix_text(str(config.prefix_template), pair) for pair in pairs}
        return {"prefixes": (config.prefixes or {}) | {p: prefix_ids(checkpoint.tokenizer, texts[p]) for p in texts}}
    return {}


@torch.no_grad()
def _start_own_tables(model: MlmtForConditionalGeneration, parent: MlmtForConditionalGeneration, like: str) -> None:
    group = parent.config.sharing_plan().group_of(like)
    table, tag = parent.encoder.source_table(group), (parent.config.language_tags or {}).get(like)
    starts: list[tuple[Any, torch.Tensor]] = [
        (model.encoder.added_tags, table.mean(0, True) if tag is None else table[tag, None]),
        (model.decoder.added_embeddings, parent.target_embedding().of(group).weight),
        (model.decoder.added_projections, parent.output_projection().of(group).weight),
    ]
    for added, weight in starts:
        if added:
            added[-1][0].load_state_dict({"weight": weight.clone()}, assign=True)
