"""The model that a run starts from when it has a parent: with one side of it or both (Chiang et al., section 3)."""

import logging
from collections.abc import Iterable
from os import PathLike

import torch

from hf_mlmt.checkpoints.building import empty_model, random_model
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.copying import copy_weights, rebuilt
from hf_mlmt.checkpoints.languages import own_codes, with_pairs
from hf_mlmt.checkpoints.new_language import add_language, train_only_newest
from hf_mlmt.checkpoints.opening import open_model, open_parent
from hf_mlmt.checkpoints.plan_patterns import spelled_out
from hf_mlmt.checkpoints.specialize import specialize
from hf_mlmt.checkpoints.text_encoder.fitting import sample_of, with_subwords_for, with_usual_decoder
from hf_mlmt.checkpoints.vocabulary.growing import grown
from hf_mlmt.checkpoints.vocabulary.losses import FEWEST_USES, without_losses
from hf_mlmt.checkpoints.vocabulary.texts import texts_of
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.network.modules import PieceTable
from hf_mlmt.settings.model import DROPOUTS, ModelSettings
from hf_mlmt.settings.recipe import Recipe

log = logging.getLogger(__name__)

SIDES = {"both": ("encoder", "decoder"), "encoder": ("encoder",), "decoder": ("decoder",), "none": ()}
MOST_BYTES = 0.1  # the share of a new language's subwords that may be single bytes without a warning


def load_model(name: str | PathLike[str], corpus: Corpus | None = None) -> Checkpoint:
    """Open a model of hf_mlmt's own or of a stock family, in float32.

    Args:
        name: A folder or an id on the Hub.
        corpus: What the model is to be trained on. The model then gains the languages and the subwords that it lacks.
            A text encoder, such as XLM-R, needs it, and gets a new decoder on the first half of its layers.

    Returns:
        The named tuple `(model, tokenizer)`. The model is in evaluation mode.
    """
    if corpus is None:
        return open_model(name)
    parent = open_parent(name)
    return with_usual_decoder(parent, corpus["train"]) if parent.config.lacks_decoder else ready_for(parent, corpus)


def ready_for(checkpoint: Checkpoint, corpus: Corpus) -> Checkpoint:
    """Change a model, in place, so that it can be told the corpus's pairs, and loses none of its characters."""
    old_targets = checkpoint.config.target_languages()
    checkpoint = with_pairs(checkpoint, corpus.pairs)
    if checkpoint.config.has_text_encoder:
        return with_subwords_for(checkpoint, sample_of(corpus["train"]), old_targets)
    train = texts_of(corpus["train"])
    checkpoint, losses = without_losses(checkpoint, [*train, *texts_of(corpus["dev"])])
    # A language that loses next to nothing is one that the model knows, by the subwords that it has.
    return grown(checkpoint, train, {language for language, count in losses.items() if count >= FEWEST_USES})


def splits(settings: ModelSettings, parent: MlmtConfig) -> bool:
    """Return whether a run gives its parent's languages new weights of their own."""
    asked = (settings.sharing, settings.groups, settings.plan, settings.budget)
    unchanged = (parent.sharing, parent.language_groups, parent.plan, None)
    return not settings.new_language and asked != unchanged


def from_parent(parent: Checkpoint, recipe: Recipe, corpus: Corpus) -> Checkpoint:
    """Return the model that a resolved recipe starts from. The parent is used up."""
    settings = recipe.model
    if settings.new_language:
        model, tokenizer = _with_new_language(parent, recipe, corpus)
    else:
        is_split = splits(settings, parent.config)  # before `ready_for` adds languages to the parent's groups
        model, tokenizer = ready_for(parent, corpus)
        if is_split:
            model = _split_for(model, settings, corpus)
    torch.manual_seed(recipe.training.seed)
    changes = settings.model_dump(include=set(DROPOUTS), exclude_none=True)
    if settings.untied:
        changes["share_encoder_decoder_embeddings"] = False
    model = start_from(model, corpus.targets, recipe.training.load, recipe.training.freeze, **changes)
    return Checkpoint(model, tokenizer)


def _split_for(
    model: MlmtForConditionalGeneration, settings: ModelSettings, corpus: Corpus
) -> MlmtForConditionalGeneration:
    """Split a model as the settings ask. The languages that the corpus lacks get nothing of their own."""
    config = model.config
    groups = settings.groups
    leaves_targets_out = len(corpus.targets) + 1 < len(config.target_languages())
    makes_first_copies = settings.sharing != "full" and not config.strategy().is_split
    if not groups and leaves_targets_out and makes_first_copies:
        groups = [[target] for target in corpus.targets]
    sources = [pair.src for pair in corpus.pairs]
    plan = spelled_out(settings.plan or {}, config, corpus.targets, sources)
    return specialize(model, groups, settings.sharing, plan, sources)


def start_from(
    parent: MlmtForConditionalGeneration, targets: list[str], load: str, freeze: str, **changes: object
) -> MlmtForConditionalGeneration:
    """Return a model with the parent's shape and vocabulary, in which what is not loaded is random.

    When the two sides are treated differently the embedding is untied: the source embedding belongs to the
    encoder; the target embedding, the output and cross-attention to the decoder.
    """
    config = parent.config
    if config.share_encoder_decoder_embeddings and {load, freeze} & {"encoder", "decoder"}:
        changes["share_encoder_decoder_embeddings"] = False
    if load != "both":
        model = random_model(config.changed(**changes, **_only_into(config, targets)))
        copy_weights(parent, model, SIDES[load])
    elif "share_encoder_decoder_embeddings" in changes:
        model = rebuilt(parent, config.changed(**changes))
    else:  # with the parent's own tensors, since a copy of a large model may not fit
        model = empty_model(config.changed(**changes))
        model.load_state_dict(parent.state_dict(), assign=True)
        model.generation_config = parent.generation_config
        model.name_or_path = parent.name_or_path
    return model.train()


def freeze_part(model: MlmtForConditionalGeneration, part: str, precision: str = "float32") -> None:
    """Freeze what `training.freeze` names. With `bfloat16`, the frozen matrices are then stored in that."""
    if part == "old":
        train_only_newest(model)
    elif part == "embeddings":
        for module in model.modules():
            if isinstance(module, PieceTable):
                module.requires_grad_(False)
    else:
        for side in SIDES[part]:
            getattr(model, side).requires_grad_(False)
    if precision == "bfloat16":
        for module in model.modules():
            if isinstance(module, PieceTable | torch.nn.Linear) and not module.weight.requires_grad:
                module.weight.data = module.weight.data.bfloat16()


def _only_into(config: MlmtConfig, targets: list[str]) -> dict[str, object]:
    """Return the changes to the config of a model that can no longer translate into its parent's other languages."""
    if config.added_languages() or config.plan:
        raise UserError("A model with a plan or an added language can only be loaded whole: leave training.load out.")
    changes: dict[str, object] = dict.fromkeys(["untrained_targets", "source_languages", "trained_pairs"])
    if config.naming != "tag":  # its tokens or prefixes stay, since they also name the sources
        return changes
    kept = set(own_codes(config.target_languages(), targets).values())
    changes["language_tags"] = {target: tag for target, tag in (config.language_tags or {}).items() if target in kept}
    if config.language_groups:
        groups = [[target for target in group if target in kept] for group in config.language_groups]
        changes["language_groups"] = [group for group in groups if group] or [sorted(kept)]
    return changes


def _with_new_language(parent: Checkpoint, recipe: Recipe, corpus: Corpus) -> Checkpoint:
    language = str(recipe.model.new_language)
    sources = [pair.src for pair in corpus.pairs if pair.tgt == language]
    if parent.config.has_text_encoder:
        texts = sample_of(corpus["train"])
    else:
        texts = [*texts_of(corpus["train"]), *texts_of(corpus["dev"])]
    checkpoint = add_language(parent, language, str(recipe.model.like), recipe.model.sharing, sources, texts)
    if not sources:
        raise UserError(f"No pair translates into {language}. Add one to --pairs, as in en:{language}.")
    other_pairs = [pair for pair in corpus.pairs if pair.tgt != language]
    if recipe.training.freeze == "old" and other_pairs:
        raise UserError(
            f"Only {language}'s own modules are trained, so {other_pairs[0]} is of no use. Or add --train-all."
        )
    _warn_if_split_into_bytes(checkpoint, language, corpus["train"].by_language(most=1000)[language])
    return with_pairs(checkpoint, corpus.pairs)


def _warn_if_split_into_bytes(checkpoint: Checkpoint, language: str, texts: Iterable[str]) -> None:
    subwords = [subword for text in texts for subword in checkpoint.tokenizer.tokenize(text)]
    byte_share = sum(subword.startswith("<0x") for subword in subwords) / len(subwords)
    if byte_share > MOST_BYTES:
        log.warning(
            f"The vocabulary splits {language} badly: {byte_share:.0%} of its subwords are single bytes. Nothing is "
            "lost, but it is slow to learn. mlmt import MODEL --data adds subwords for it."
        )
