"""The model that a run starts from when it has a parent: with one side of it or both (Chiang et al., section 3)."""

import logging
from os import PathLike

import torch

from hf_mlmt.checkpoints.building import empty_model, random_model
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.copying import copy_weights, rebuilt
from hf_mlmt.checkpoints.languages import own_codes, with_pairs
from hf_mlmt.checkpoints.new_language import add_language, train_only_newest
from hf_mlmt.checkpoints.opening import open_model, open_transformer
from hf_mlmt.checkpoints.plans import spelled_out
from hf_mlmt.checkpoints.specialize import specialize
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


def load_model(name: str | PathLike[str], corpus: Corpus | None = None) -> Checkpoint:
    """Open a folder or a Hub id, of hf_mlmt's own or of a stock family, and return `(model, tokenizer)`.

    Args:
        corpus: What the model is to be trained on. It then gains the languages and the pieces that it lacks.
    """
    return open_model(name) if corpus is None else ready_for(open_transformer(name), corpus)


def ready_for(checkpoint: Checkpoint, corpus: Corpus) -> Checkpoint:
    """Change a model, in place, so that it can be told the corpus's pairs, and loses none of its characters."""
    train = texts_of(corpus["train"])
    checkpoint, losses = without_losses(with_pairs(checkpoint, corpus.pairs), [*train, *texts_of(corpus["dev"])])
    # A language that loses next to nothing is one that the model knows, by the pieces that it has.
    return grown(checkpoint, train, {language for language, count in losses.items() if count >= FEWEST_USES})


def splits(settings: ModelSettings, parent: MlmtConfig) -> bool:
    """Return whether a run gives its parent's languages new weights of their own."""
    asked = settings.sharing, settings.groups, settings.plan, settings.budget
    return not settings.new_language and asked != (parent.sharing, parent.language_groups, parent.plan, None)


def from_parent(parent: Checkpoint, recipe: Recipe, corpus: Corpus) -> Checkpoint:
    """Return the model that a resolved recipe starts from. The parent is used up."""
    settings, training = recipe.model, recipe.training
    if settings.new_language:
        model, tokenizer = _with_new_language(parent, recipe, corpus)
    else:
        is_split = splits(settings, parent.config)
        model, tokenizer = ready_for(parent, corpus)
        if is_split:  # the targets that are not trained need no copy each
            is_partial = len(corpus.targets) + 1 < len(model.config.target_languages())
            is_first_copy = settings.sharing != "full" and not model.config.sharing_plan().is_split
            alone = [[name] for name in corpus.targets] if is_partial and is_first_copy else None
            plan = spelled_out(settings.plan or {}, model.config, corpus.targets)
            model = specialize(model, settings.groups or alone, settings.sharing, plan)
    torch.manual_seed(training.seed)
    changes = settings.model_dump(include=set(DROPOUTS), exclude_none=True)
    changes |= {"share_encoder_decoder_embeddings": False} if settings.untied else {}
    return Checkpoint(start_from(model, corpus.targets, training.load, training.freeze, **changes), tokenizer)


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
        model.generation_config, model.name_or_path = parent.generation_config, parent.name_or_path
    return model.train()


def freeze_part(model: MlmtForConditionalGeneration, part: str, precision: str = "float32") -> None:
    """Freeze what `training.freeze` names. With `bfloat16`, the frozen matrices are then stored in that."""
    if part == "old":
        train_only_newest(model)
    tables = [module for module in model.modules() if isinstance(module, PieceTable)]
    for module in tables if part == "embeddings" else [getattr(model, side) for side in SIDES.get(part, ())]:
        module.requires_grad_(False)
    for module in model.modules() if precision == "bfloat16" else ():
        if isinstance(module, PieceTable | torch.nn.Linear) and not module.weight.requires_grad:
            module.weight.data = module.weight.data.bfloat16()


def _only_into(config: MlmtConfig, targets: list[str]) -> dict[str, object]:
    """Return the changes to the config of a model that can no longer translate into its parent's other languages."""
    if config.added_languages() or config.plan:
        raise UserError("A model with a plan or an added language can only be loaded whole: leave training.load out.")
    kept = set(own_codes(config.target_languages(), targets).values())
    changes: dict[str, object] = dict.fromkeys(["untrained_targets", "source_languages", "trained_pairs"])
    if config.naming != "tag":  # those stay, since they also name the sources
        return changes
    groups = [own for group in config.language_groups or () if (own := [name for name in group if name in kept])]
    return changes | {
        "language_tags": {name: tag for name, tag in (config.language_tags or {}).items() if name in kept},
        "language_groups": groups or (config.language_groups and [sorted(kept)]),
    }


def _with_new_language(parent: Checkpoint, recipe: Recipe, corpus: Corpus) -> Checkpoint:
    language, like = str(recipe.model.new_language), str(recipe.model.like)
    sources = [pair.src for pair in corpus.pairs if pair.tgt == language]
    written = [*texts_of(corpus["train"]), *texts_of(corpus["dev"])]
    checkpoint = add_language(parent, language, like, recipe.model.sharing, sources, written)
    if not sources:
        raise UserError(f"No pair translates into {language}. Add one to --pairs, as in en:{language}.")
    if recipe.training.freeze == "old" and (others := [str(pair) for pair in corpus.pairs if pair.tgt != language]):
        raise UserError(f"Only {language}'s own modules are trained, so {others[0]} is of no use. Or add --train-all.")
    texts = corpus["train"].by_language(most=1000)[language]
    pieces = [piece for text in texts for piece in checkpoint.tokenizer.tokenize(text)]
    if (spelled := sum(piece.startswith("<0x") for piece in pieces) / len(pieces)) > 0.1:
        log.warning(
            f"The vocabulary splits {language} badly: {spelled:.0%} of its pieces are single bytes. Nothing is lost, "
            "but it is slow to learn. mlmt import MODEL --data adds pieces for it."
        )
    return with_pairs(checkpoint, corpus.pairs)
