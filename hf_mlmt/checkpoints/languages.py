"""Changing which languages a model can be told, without giving any of them weights of its own."""

import logging
from collections.abc import Iterable, Sequence
from itertools import permutations

from hf_mlmt.checkpoints.checkpoint import Checkpoint, record_spellings
from hf_mlmt.checkpoints.families import FAMILIES
from hf_mlmt.checkpoints.prefixes import prefix_ids, prefix_text
from hf_mlmt.checkpoints.vocabulary.editing import edited
from hf_mlmt.checkpoints.vocabulary.remapping import remap
from hf_mlmt.checkpoints.vocabulary.subwords import vocabulary_of
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.sharing.plan import Owner, Owns, Plan
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.varieties import closest_in_model

log = logging.getLogger(__name__)


def own_codes(known: Sequence[str], asked: Iterable[str]) -> dict[str, str]:
    """Return the model's code for each language, or the language's own if the model lacks it.

    Two that are asked for never get the same code, so `pt-br` is only read as `pt` if that is not asked for too.
    """
    codes = {language: language for language in asked}
    for language in codes:
        closest = closest_in_model(language, known)
        if closest and closest not in codes.values():
            codes[language] = closest
    return codes


def lacking(known: Sequence[str], asked: Iterable[str]) -> list[str]:
    """List the languages for which the model has no code."""
    return [code for code in own_codes(known, asked).values() if code not in known]


def add_prefixes(checkpoint: Checkpoint, pairs: Iterable[Pair]) -> None:
    """Give a model that takes prefixes one for each pair, unless a new target would need a group."""
    config = checkpoint.config
    if config.naming != "prefix":
        return
    pairs = list(pairs)
    known = config.target_languages()
    codes = own_codes(known, (pair.tgt for pair in pairs))
    prefixes = dict(config.prefixes or {})
    for source, target in pairs:
        pair = Pair(source, codes[target])
        if str(pair) not in prefixes and (pair.tgt in known or _shares_everything(config)):
            prefixes[str(pair)] = prefix_ids(checkpoint.tokenizer, prefix_text(str(config.prefix_template), pair))
    config.prefixes = prefixes
    record_spellings(config)


def with_pairs(checkpoint: Checkpoint, pairs: Sequence[Pair]) -> Checkpoint:
    """Change a model, in place, so that it can be told these pairs. A new language gets a token or a prefix."""
    config = checkpoint.config
    targets = list(dict.fromkeys(pair.tgt for pair in pairs))
    has_no_tags = config.naming == "tag" and not config.language_tags
    if has_no_tags and (len(targets) == 1 or not config.untagged_language):
        config.untagged_language = own_codes(config.offered_targets(), targets)[targets[0]]
    known = config.target_languages() or config.offered_targets()
    new_targets = lacking(known, targets)
    if new_targets and not _shares_everything(config):
        place = "for this model, whose languages have modules of their own"
        raise UserError(f"{unknown('target language', new_targets[0], known, place)} To add it, use mlmt add-language.")

    if config.naming == "prefix":
        add_prefixes(checkpoint, pairs)
    elif config.names_source:  # its sources have tokens too
        checkpoint = with_tokens(checkpoint, lacking(known, (language for pair in pairs for language in pair)))
    else:
        checkpoint = with_tokens(checkpoint, new_targets)
    record_spellings(config)
    return checkpoint


def with_tokens(checkpoint: Checkpoint, languages: Sequence[str], like: str | None = None) -> Checkpoint:
    """Add a token for each language, in place. It starts as that of `like`, or as the mean of the others."""
    if not languages:
        return checkpoint
    config = checkpoint.config
    plan = config.sharing_plan()
    if plan.routes or config.plan:  # the languages join the first group, so that no new group needs weights
        config.language_groups = [list(group) for group in config.strategy().groups]
        config.language_groups[0] += languages
        config.plan = plan_with(config.plan, languages, plan.groups[0][0])

    tags = config.language_tags or {}
    starting_ids = [tags[like]] if like else [tag for tag in tags.values() if tag < config.vocab_size]
    form = FAMILIES[config.family or "marian"].new_token
    tokens = {language: form.format(code=language) for language in languages}
    old_vocabulary = vocabulary_of(checkpoint.tokenizer)
    new_tokens = [token for token in tokens.values() if token not in old_vocabulary]
    tokenizer = edited(checkpoint.tokenizer, language_tokens=new_tokens)
    checkpoint = remap(checkpoint, tokenizer, dict.fromkeys(tokens.values(), starting_ids))

    vocabulary = vocabulary_of(tokenizer)
    new_tags = {language: vocabulary[token] for language, token in tokens.items()}
    config.language_tags = (config.language_tags or {}) | new_tags
    config.untrained_targets = [*(config.untrained_targets or ()), *languages]
    log.info(f"The model gains a token for {', '.join(languages)}.")
    return checkpoint


def with_only(checkpoint: Checkpoint, languages: Sequence[str]) -> Checkpoint:
    """Change a model, in place, so that it has these languages and no others."""
    config = checkpoint.config
    if not _shares_everything(config):
        raise UserError(
            "This model's languages have modules of their own, so none can be dropped. Leave --languages out."
        )
    # The sources of a model with tags have no tokens, so of these languages it only keeps the targets that it has.
    if config.names_source:
        checkpoint = with_pairs(checkpoint, [Pair(*pair) for pair in permutations(dict.fromkeys(languages), 2)])
    known = config.target_languages()
    wanted = set(own_codes(known, languages).values())
    if not config.names_source and config.language_tags and wanted.isdisjoint(known):
        raise unknown("target language", languages[-1], known, "for this model")

    config.language_tags = {name: tag for name, tag in (config.language_tags or {}).items() if name in wanted}
    if config.prefixes:
        allowed = {*wanted, *languages}
        config.prefixes = {pair: ids for pair, ids in config.prefixes.items() if allowed.issuperset(pair.split(":"))}
    config.untrained_targets = [target for target in config.untrained_targets or () if target in wanted] or None
    config.language_groups = None
    record_spellings(config)
    return checkpoint


def plan_with(plan: Plan | None, targets: Sequence[str], like: str) -> dict[str, dict[str, Owns]] | None:
    """Return the plan with these targets in every group of targets that has `like`, and in no other."""

    def renamed(name: str) -> str:
        owner = Owner.named(name)
        if owner.is_source:
            return name
        others = tuple(language for language in owner.languages if language not in targets)
        return Owner((*others, *targets) if like in others else others).name

    if not plan:
        return None
    return {part: {renamed(name): owns for name, owns in entries.items()} for part, entries in plan.items()}


def _shares_everything(config: MlmtConfig) -> bool:
    return config.strategy().shares_everything and not config.plan
