"""Which pairs a training teaches, and which languages it leaves behind."""

from dataclasses import dataclass

from torch import nn

from hf_mlmt.model.base import MlmtPreTrainedModel
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.sharing.owned import Owned
from hf_mlmt.model.sharing.routed import Routed
from hf_mlmt.training.inputs.encoding import Inputs

MOST_NAMED = 12


@dataclass(frozen=True)
class TrainedState:
    """What a model's config says that its weights are trained for, and what they are not."""

    is_trained: bool
    untrained_targets: list[str] | None
    untrained_pieces: list[int] | None
    trained_pairs: list[str] | None

    @staticmethod
    def of(config: MlmtConfig) -> "TrainedState":
        """Return the state of a model before its training."""
        is_trained = bool(config.name_or_path or config.source_languages or config.family)
        if config.has_text_encoder:  # With a new decoder, it has the name of its encoder.
            is_trained = bool(config.source_languages)
        return TrainedState(is_trained, config.untrained_targets, config.untrained_pieces, config.trained_pairs)

    def write_to(self, model: MlmtPreTrainedModel, steps: int, train: Inputs | None) -> None:
        """Have a model's config say what its weights are trained for, so many steps after this state."""
        config = model.config
        config.untrained_targets = self.untrained_targets
        config.untrained_pieces = self.untrained_pieces
        config.trained_pairs = self.trained_pairs
        if steps == 0 or train is None:
            return
        config.untrained_targets = untrained_targets(model, train)
        config.untrained_pieces = None
        # If a trained model does not list its pairs, a list of the new ones would deny the others.
        if self.trained_pairs or not self.is_trained:
            config.trained_pairs = with_trained_pairs(config, train)


def untrained_targets(model: MlmtPreTrainedModel, train: Inputs) -> list[str] | None:
    """Return the targets that cannot be relied on afterwards: those left out while weights that they use were moved."""
    config = model.config
    plan = config.sharing_plan()
    language_ids = {bitext.marks.language_id for bitext in train.bitexts}
    trained = {plan.targets[language_id % len(plan.targets)] for language_id in language_ids if plan.targets}
    trained_routes = {plan.route_by_language_id[language_id] for language_id in language_ids}
    moved_groups = {plan.group_on(route) for route in _moved_routes(model, trained_routes)}
    untrained = []
    for language in config.target_languages():
        is_unreliable = plan.group_of(language) in moved_groups or language in (config.untrained_targets or ())
        if is_unreliable and language not in trained:
            untrained.append(language)
    return untrained or None


def _moved_routes(model: MlmtPreTrainedModel, trained_routes: set[int]) -> set[int]:
    """Return the routes that use any weight which training on some routes changes."""
    routes = range(model.config.sharing_plan().route_count)
    moved = set(trained_routes)
    for name, module in model.named_modules():
        belongs_to_added_language = ".added_" in name
        if isinstance(module, Routed) and not belongs_to_added_language:
            moved_copies = {copy for copy in map(module.of, trained_routes) if _is_trainable(copy)}
            moved |= {route for route in routes if module.of(route) in moved_copies}
        elif isinstance(module, Owned) and _is_trainable(module):
            moved |= {route for route, rows in enumerate(module.rows) if rows}
    return moved


def _is_trainable(module: nn.Module) -> bool:
    return any(weight.requires_grad for weight in module.parameters())


def with_trained_pairs(config: MlmtConfig, train: Inputs) -> list[str] | None:
    """Return the model's trained pairs with these. Ids do not tell their source language, so then none are known."""
    if train.split is None:
        return None
    return sorted({*(config.trained_pairs or ()), *_pairs_in_own_codes(config, train)})


def what_is_forgotten(model: MlmtPreTrainedModel, train: Inputs) -> str | None:
    """Return a warning that names what a trained model will lose, if the training leaves any of it out."""
    config = model.config
    losses = []
    lost_targets = [target for target in untrained_targets(model, train) or () if target in config.offered_targets()]
    if lost_targets:
        losses.append(f"will no longer translate into {_listed(lost_targets)}")
    trained = _pairs_in_own_codes(config, train)
    trained_targets = {_target_of(pair) for pair in trained}
    left_out = [pair for pair in config.trained_pairs or () if pair not in trained]
    weakened_pairs = [pair for pair in left_out if _target_of(pair) in trained_targets]
    if weakened_pairs and train.split:
        losses.append(f"will get worse at {_listed(weakened_pairs)}")
    if not losses:
        return None
    return f"The model {' and '.join(losses)}, which this training leaves out. To keep them, add their text and pairs."


def _target_of(pair: str) -> str:
    return pair.partition(":")[2]


def _pairs_in_own_codes(config: MlmtConfig, train: Inputs) -> set[str]:
    return {config.own_pair(*pair) for pair in train.pairs}


def _listed(names: list[str]) -> str:
    listed = ", ".join(names[:MOST_NAMED])
    return f"{listed} and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else listed
