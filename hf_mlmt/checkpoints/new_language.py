"""A new target language for a trained model, with modules of its own."""

from collections.abc import Sequence

import torch

from hf_mlmt.checkpoints.checkpoint import Checkpoint, record_spellings
from hf_mlmt.checkpoints.copying import rebuilt
from hf_mlmt.checkpoints.languages import lacking, own_codes, plan_with, with_tokens
from hf_mlmt.checkpoints.prefixes import prefix_ids, prefix_text
from hf_mlmt.checkpoints.text_encoder.fitting import with_subwords_for
from hf_mlmt.checkpoints.vocabulary.losses import without_losses
from hf_mlmt.checkpoints.vocabulary.subwords import vocabulary_of
from hf_mlmt.checkpoints.vocabulary.texts import Text
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.sharing.routed import Routed
from hf_mlmt.model.sharing.strategies import PARTS, shared_parts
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

    What a plan gives `like` is shared with the new language.

    Args:
        sharing: The strategy by which a model without groups is split. One that has groups keeps them and their own.
        sources: The languages that the new one will be translated from.
        texts: The vocabulary gains the characters of these that it would lose. With a text encoder, it also gains
            subwords for the new language.
    """
    config = checkpoint.config
    if config.naming == "tag" and not config.offered_targets():
        config.untagged_language = like
    known = config.target_languages() or config.offered_targets()
    like = own_codes(known, [like])[like]
    _check(config, known, language, like, sharing)
    was_split = config.strategy().is_split
    old_size = config.vocab_size
    old_vocabulary = vocabulary_of(checkpoint.tokenizer)

    if config.has_text_encoder:
        # A new character in an old source would change what the old targets make of it.
        new_sources = lacking(config.known_sources(), sources)
        texts = [text for text in texts if text.is_target or text.language in new_sources]
        checkpoint = with_subwords_for(checkpoint, texts, known)
    else:
        checkpoint, _ = without_losses(checkpoint, texts)
    if config.names_target_in_decoder:
        checkpoint = with_tokens(checkpoint, lacking(known, sources) if config.names_source else [])
        checkpoint = with_tokens(checkpoint, [language], like)

    groups = config.strategy().groups if was_split else [config.target_languages() or known]
    old_groups = [[target for target in group if target != language] for group in groups]
    changes = {
        "language_groups": [*old_groups, [language]],
        "plan": plan_with(config.plan, [language], like),
        "sharing": sharing if isinstance(sharing, str) else list(sharing),
        "added_targets": [*config.added_languages(), language],
        "untrained_targets": [target for target in config.untrained_targets or () if target != language] or None,
        **_naming(checkpoint, language, sources),
    }
    # The old targets must not write the new subwords. That takes the old subwords to come first, which they do not
    # with M2M-100's tokenizer, because it keeps its language tokens last.
    if config.vocab_size != old_size and old_vocabulary.items() <= vocabulary_of(checkpoint.tokenizer).items():
        size = 1 + max(token for token in old_vocabulary.values() if token < old_size)
        sizes = {target: size for group in old_groups for target in group}
        changes["output_sizes"] = sizes | (config.output_sizes or {})
    model = rebuilt(checkpoint.model, config.changed(**changes), like={language: like})
    _start_own_tables(model, checkpoint.model, like)
    record_spellings(model.config)
    return Checkpoint(model, checkpoint.tokenizer)


def train_only_newest(model: MlmtForConditionalGeneration) -> None:
    """Freeze all but the tag and the modules of the language that was added last."""
    plan = model.config.sharing_plan()
    newest = len(plan.groups) - 1
    model.requires_grad_(False)
    for name, module in model.named_modules():
        is_replaced = name in ("decoder.embedding", "decoder.projection")  # by the added language's own tables
        if isinstance(module, Routed) and len(module) > 1 and not is_replaced:
            used_by_others = {number for route, number in enumerate(module.owners) if plan.group_on(route) != newest}
            for number in set(module.owners) - used_by_others:
                module[number].requires_grad_(True)
    for added in (model.encoder.added_tags, model.decoder.added_embeddings, model.decoder.added_projections):
        added[-1:].requires_grad_(True)


def _check(config: MlmtConfig, known: list[str], language: str, like: str, sharing: str | Sequence[str]) -> None:
    strategy = config.strategy()
    if language in known:
        raise UserError(f"The model has {language} already. To improve it, use mlmt train training.init_from=MODEL.")
    if like not in known:
        raise unknown("target language", like, known, "in --like")
    if strategy.is_split and shared_parts(sharing) != strategy.shared:
        raise UserError(f"The model is split by {config.sharing}, which the new language must follow.")
    if shared_parts(sharing) == set(PARTS):
        raise UserError("A new language needs modules of its own, so the sharing cannot be full.")


def _naming(checkpoint: Checkpoint, language: str, sources: Sequence[str]) -> dict[str, object]:
    """Return the changes to the config by which the model is told the new language."""
    config = checkpoint.config
    if config.naming == "tag":
        tag = config.source_vocab_size + len(config.tags_outside_vocabulary())
        return {"language_tags": (config.language_tags or {}) | {language: tag}}
    if config.naming == "prefix":
        prefixes = dict(config.prefixes or {})
        for source in sources:
            pair = Pair(source, language)
            prefixes[str(pair)] = prefix_ids(checkpoint.tokenizer, prefix_text(str(config.prefix_template), pair))
        return {"prefixes": prefixes}
    return {}


@torch.no_grad()
def _start_own_tables(model: MlmtForConditionalGeneration, parent: MlmtForConditionalGeneration, like: str) -> None:
    """Give the newest language the tag, the target embedding and the output projection that `like` has."""
    group = parent.config.sharing_plan().group_of(like)
    starts: list[tuple[torch.nn.ModuleList, torch.Tensor]] = [
        (model.decoder.added_embeddings, parent.target_embedding().of(group).weight),
        (model.decoder.added_projections, parent.output_projection().of(group).weight),
    ]
    if model.encoder.added_tags:
        source_table = parent.encoder.source_table(group)
        tag = (parent.config.language_tags or {}).get(like)
        starts.append(
            (model.encoder.added_tags, source_table.mean(0, True) if tag is None else source_table[tag, None])
        )
    for added, weight in starts:
        if added:
            added[-1].get_submodule("0").load_state_dict({"weight": weight.clone()}, assign=True)
