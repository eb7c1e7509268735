"""The model that translates monolingual text back: one that the user names, or one that is trained for it."""

import logging
from pathlib import Path

from hf_mlmt.checkpoints.opening import is_text_encoder, open_transformer
from hf_mlmt.checkpoints.vocabulary.subwords import has_model_per_side
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import processes
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.inherited import DESTINATIONS
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.training import BUDGETS
from hf_mlmt.settings.varieties import closest_in_model
from hf_mlmt.storage.run_folder import RunFolder
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)

REVERSE_SHARE = 0.3  # of the run's budget
# A reverse model from nothing takes these over from a fine-tuning. The other settings were chosen for the parent.
_FOR_ANY_MODEL = {*BUDGETS, "focus", "copy_share", "seed", "precision", "use_cpu", "disable_tqdm", "ddp_timeout"}
_ONLY_FORWARD_TRAINING = {*DESTINATIONS, "focus_share", "last_focus_share", "replanned", "back_translator"}
_ONLY_FORWARD_MODEL = {"sharing", "groups", "plan", "budget", "new_language", "like"}


def named_translator(name: str, pairs: list[Pair]) -> Translator:
    """Open the model in `training.back_translator`, which must translate each of these pairs backwards."""
    translator = Translator.load(name, processes().device)
    backwards = [pair.reversed() for pair in pairs]
    for pair in backwards:
        if _has_other_languages(translator.checkpoint.config, pair):
            raise UserError(f"training.back_translator: {name} does not translate {pair}.")
    translator.prepare_for(backwards)
    return translator


def reverse_recipe(request: Recipe, corpus: Corpus, pairs: list[Pair], out: Path) -> Recipe:
    """Return the recipe of a model for the whole corpus backwards, with a focus on these pairs, to train in `out`."""
    training = request.training.model_dump(exclude_unset=True, exclude=_ONLY_FORWARD_TRAINING)
    training["copy_share"] = 0.0
    training["focus"] = _backwards_text(pairs) if len(pairs) < len(corpus.pairs) else None
    training["minutes"] = request.training.minutes and REVERSE_SHARE * request.training.minutes
    if request.training.max_steps:
        training["max_steps"] = max(1, round(request.training.max_steps * REVERSE_SHARE / (1 - REVERSE_SHARE)))
    if training.get("freeze") == "old":
        del training["freeze"]
    data = corpus.settings.model_dump(exclude_unset=True, exclude={"monolingual", "balanced"})
    data["pairs"] = _backwards_text(corpus.pairs)
    model = request.model.model_dump(exclude_unset=True, exclude=_ONLY_FORWARD_MODEL)
    parent = request.training.init_from
    if parent and not _can_start_from(parent, corpus, out):
        log.info(f"{parent} translates only one way, so that model starts from nothing.")
        model = {}
        training = {name: value for name, value in training.items() if name in _FOR_ANY_MODEL}
    return Recipe.model_validate({"data": data, "model": model, "training": training})


def _can_start_from(parent: str, corpus: Corpus, out: Path) -> bool:
    """OPUS-MT has a tokenizer for each side, and has only learned to read the one and to write the other."""
    record = RunFolder(out).record()
    if record:
        return "training.init_from" in record.resolved
    if is_text_encoder(parent):
        return True
    checkpoint = open_transformer(parent)
    lacks_a_direction = any(_has_other_languages(checkpoint.config, pair.reversed()) for pair in corpus.pairs)
    # A model that names no language at all is for a single direction.
    is_one_way = lacks_a_direction or not checkpoint.config.offered_targets()
    return not (has_model_per_side(checkpoint.tokenizer) and is_one_way)


def _has_other_languages(config: MlmtConfig, pair: Pair) -> bool:
    """Return whether a model says that it has other sources, or other targets, than those of a pair."""
    sources = (config.source_languages or []) if config.naming == "tag" else []
    sides = [(pair.src, sources), (pair.tgt, config.offered_targets())]
    return any(known and not closest_in_model(language, known) for language, known in sides)


def _backwards_text(pairs: list[Pair]) -> str:
    return ",".join(str(pair.reversed()) for pair in pairs)
