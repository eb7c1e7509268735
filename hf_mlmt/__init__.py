"""Measure which languages should share which parameters of a translation model, and act on it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hf_mlmt.model import hooks as model_hooks
from hf_mlmt.storage.old_configs import config_changes
from hf_mlmt.training import hooks as training_hooks

if TYPE_CHECKING:
    from hf_mlmt.analysis.importance import head_importance
    from hf_mlmt.checkpoints.specialize import specialize
    from hf_mlmt.checkpoints.transfer import load_model
    from hf_mlmt.data.corpus import load_corpus
    from hf_mlmt.model.config import MlmtConfig
    from hf_mlmt.model.modeling import MlmtForConditionalGeneration
    from hf_mlmt.training.arguments import MlmtTrainingArguments
    from hf_mlmt.training.trainer import MlmtTrainer
    from hf_mlmt.translation.torch_engine import pipeline

__version__ = "0.1.0"
__all__ = [
    "MlmtConfig",
    "MlmtForConditionalGeneration",
    "MlmtTrainer",
    "MlmtTrainingArguments",
    "head_importance",
    "load_corpus",
    "load_model",
    "pipeline",
    "specialize",
]

_HOMES = {
    "MlmtConfig": "model.config",
    "MlmtForConditionalGeneration": "model.modeling",
    "MlmtTrainer": "training.trainer",
    "MlmtTrainingArguments": "training.arguments",
    "head_importance": "analysis.importance",
    "load_corpus": "data.corpus",
    "load_model": "checkpoints.transfer",
    "pipeline": "translation.torch_engine",
    "specialize": "checkpoints.specialize",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that `mlmt --help` loads no torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_module("hf_mlmt.checkpoints.opening").register_auto_classes()
    return getattr(import_module(f"hf_mlmt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _push_model(*args: Any, **options: Any) -> Any:
    from hf_mlmt.publish.hub import push_model  # imported late, because it loads torch

    return push_model(*args, **options)


def _publisher_for(parent: str | None) -> training_hooks.Publisher:
    from hf_mlmt.publish.run_publisher import RunPublisher

    return RunPublisher(parent)


# The model and the trainer lie below `publish/`, and the model below `storage/`. They reach those only through hooks.
model_hooks.HOOKS.migrate_config = config_changes
model_hooks.HOOKS.push_model = _push_model
training_hooks.HOOKS.publisher_for = _publisher_for
