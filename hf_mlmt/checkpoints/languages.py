"""Changing which languages a model can be told, without giving any of them weights of its own."""

import logging
from collections.abc import Iterable, Sequence

from hf_mlmt.checkpoints.checkpoint import Checkpoint, record_spellings
from hf_mlmt.checkpoints.families import FAMILIES
from hf_mlmt.checkpoints.prefixes import prefix_ids, prefix_text
from hf_mlmt.checkpoints.vocabulary.editing import edited
from hf_mlmt.checkpoints.vocabulary.remapping import remap
from hf_mlmt.checkpoints.vocabulary.subwords import vocabulary_of
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.sharing.plan import PARTS, Owns, Plan
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.varieties import closest_in_model

log = logging.getLogger(__name__)


def own_codes(known: Sequence[str], asked: Iterable[str]) -> dict[str, str]:
    """Return the model's code for each language, or the language's own if the model lacks it.

    Two that are asked for never get the same code, so `pt-br` is only read as `pt` if that is not asked for too.
    """
    codes = {language: language for language in asked}
    for language in codes:
        if (closest := closest_in_model(language, known)) and closest not in codes.values():
            codes[language] = closest
    return codes


def add_prefixes(checkpoint: Checkpoint, pairs: Iterable[Pair]) -> None:
    """Give a model that takes prefixes one for each pair, unless a new target would need a group."""
    config = checkpoint.config
    if config.naming != "prefix":
        return
    pairs, known = list(pairs), config.target_languages()
    targets = own_codes(known, (pair.tgt for pair in pairs))
    prefixes = dict(config.prefixes or {})
    for pair in (Pair(source, targets[target]) for source, target in pairs):
        if str(pair) not in prefixes and (pair.tgt in known or _shares_all(config)):
            prefixes[str(pair)] = prefix_ids(checkpoint.tokenizer, prefix_text(str(config.prefix_template), pair))
    config.prefixes = prefixes
    record_spellings(config)


def with_pairs(checkpoint: Checkpoint, pairs: Sequence[Pair]) -> Checkpoint:
    """Change a model, in place, so that it can be told these pairs. A new language gets a token or a prefix."""
    config, targets = checkpoint.config, list(dict.fromkeys(pair.tgt for pair in pairs))
    if config.naming == "tag" and not config.language_tags and (len(targets) == 1 or not config.untagged_language):
        config.untagged_language = own_codes(config.offered_targets(), targets)[targets[0]]
    known = config.target_languages() or config.offered_targets()
    new = [code for code in own_codes(known, targets).values() if code not in known]
    if new and not _shares_all(config):
        error = unknown("target language", new[0], known, "for this model, whose languages have modules of their own")
        raise UserError(f"{error} To add it, use mlmt add-language.")
    add_prefixes(checkpoint, pairs)
    if config.names_target_in_decoder:
        new = [
            code for code in own_codes(known, (name for pair in pairs for name in pair)).values() if code not in known
        ]
    checkpoint = checkpoint if config.naming == "prefix" else with_tokens(checkpoint, new)
    record_spellings(config)
    return checkpoint


def with_tokens(checkpoint: Checkpoint, languages: Sequence[str], like: str | None = None) -> Checkpoint:
    """Add a token for each language, in place. It starts as that of `like`, or as the mean of the others."""
    if not languages:
        return checkpoint
    config, tags = checkpoint.config, checkpoint.config.language_tags or {}
    if (plan := config.sharing_plan()).routes or config.plan:  # it joins the first group, so that there is no new one
        config.language_groups = [list(group) for group in plan.strategy_groups]
        config.language_groups[0] += languages
        config.plan = plan_with(config.plan, languages, plan.groups[0][0])
    form = FAMILIES[config.family or "marian"].new_token
    tokens = {language: form.format(code=language) for language in languages}
    start = [tags[like]] if like else [tag for tag in tags.values() if tag < config.vocab_size]
    tokenizer = edited(
        checkpoint.tokenizer,
        language_tokens=[t for t in tokens.values() if t not in vocabulary_of(checkpoint.tokenizer)],
    )
    checkpoint, vocabulary = (
        remap(checkpoint, tokenizer, dict.fromkeys(tokens.values(), start)),
        vocabulary_of(tokenizer),
    )
    config.language_tags = (config.language_tags or {}) | {name: vocabulary[token] for name, token in tokens.items()}
    config.untrained_targets = [*(config.untrained_targets or ()), *languages]
    log.info(f"The model gains a token for {', '.join(languages)}.")
    return checkpoint


def with_only(checkpoint: Checkpoint, languages: Sequence[str]) -> Checkpoint:
    """Change a model, in place, so that it has these languages and no others."""
    config = checkpoint.config
    if not _shares_all(config):
        raise UserError(
            "This model's languages have modules of their own, so none can be dropped. Leave --languages out."
        )
    if config.naming == "tag":  # its sources have no tokens, so only the targets that it has are kept
        wanted = set(own_codes(config.target_languages(), languages).values())
        if config.language_tags and not wanted & set(config.target_languages()):
            raise unknown("target language", languages[-1], config.target_languages(), "for this model")
    else:
        checkpoint = with_pairs(checkpoint, [Pair(a, b) for a in languages for b in languages if a != b])
        wanted = set(own_codes(config.target_languages(), languages).values())
    config.language_tags = {name: tag for name, tag in (config.language_tags or {}).items() if name in wanted}
    if config.prefixes:
        config.prefixes = {
            pair: ids for pair, ids in config.prefixes.items() if set(pair.split(":")) <= {*wanted, *languages}
        }
    config.untrained_targets = [name for name in config.untrained_targets or () if name in wanted] or None
    config.language_groups = None
    record_spellings(config)
    return checkpoint


def plan_with(plan: Plan | None, languages: Sequence[str], like: str) -> dict[str, dict[str, Owns]] | None:
    """Return the plan with these languages in every group that has `like`, and in no other."""

    def members(group: str) -> list[str]:
        others = [name for name in group.split("+") if name not in languages]
        return [*others, *languages] if like in others else others

    return {part: {"+".join(members(group)): own[group] for group in own} for part, own in (plan or {}).items()} or None


def _shares_all(config: MlmtConfig) -> bool:
    return config.sharing_plan().shared == set(PARTS) and not config.plan
