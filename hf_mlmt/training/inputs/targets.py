"""Which pairs a training teaches, and which languages it leaves behind."""

from dataclasses import dataclass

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
    config, plan = model.config, model.config.sharing_plan()
    language_ids = {bitext.marks.language_id for bitext in train.bitexts}
    trained = {plan.targets[language_id % len(plan.targets)] for language_id in language_ids if plan.targets}
    used = {plan.route_by_language_id[language_id] for language_id in language_ids}
    moved = set(used)
    for name, module in model.named_modules():
        if isinstance(module, Routed) and ".added_" not in name:  # which are an added language's own
            moving = {one for one in map(module.of, used) if any(weight.requires_grad for weight in one.parameters())}
            moved |= {route for route in range(plan.route_count) if module.of(route) in moving}
        elif isinstance(module, Owned) and any(weight.requires_grad for weight in module.parameters()):
            moved |= {route for route, rows in enumerate(module.rows) if rows}
    moved_groups = {plan.group_on(route) for route in moved}
    return [
        language
        for language in config.target_languages()
        if language not in trained
        and (plan.group_of(language) in moved_groups or language in (config.untrained_targets or ()))
    ] or None


def with_trained_pairs(config: MlmtConfig, train: Inputs) -> list[str] | None:
    """Return the model's trained pairs with these. Ids do not say which source they are, so then none are known."""
    return sorted({*(config.trained_pairs or ()), *_pairs_in_own_codes(config, train)}) if train.split else None


def what_is_forgotten(model: MlmtPreTrainedModel, train: Inputs) -> str | None:
    """Return a warning that names what a trained model will lose, if the training leaves any of it out."""
    config = model.config
    offered = config.offered_targets()
    lost = [language for language in untrained_targets(model, train) or () if language in offered]
    trained = _pairs_in_own_codes(config, train)
    targets = {pair.partition(":")[2] for pair in trained}
    weakened = [
        pair for pair in config.trained_pairs or () if pair not in trained and pair.partition(":")[2] in targets
    ]
    losses = [f"will no longer translate into {_listed(lost)}"] if lost else []
    losses += [f"will get worse at {_listed(weakened)}"] if weakened and train.split else []
    if not losses:
        return None
    return f"The model {' and '.join(losses)}, which this training leaves out. To keep them, add their text and pairs."


def _pairs_in_own_codes(config: MlmtConfig, train: Inputs) -> set[str]:
    return {config.own_pair(*pair) for pair in train.pairs}


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else "")
