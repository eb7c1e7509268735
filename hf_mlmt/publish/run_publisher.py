"""The card and the upload of a trainer's model."""

from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo

from hf_mlmt.model.base import MlmtPreTrainedModel
from hf_mlmt.publish.card import renew_card
from hf_mlmt.publish.hub import push_folder, push_once
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.publish.uploading import Destination
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.training.arguments import MlmtTrainingArguments


class RunPublisher:
    """The `Publisher` of `training/hooks.py`, which documents its methods."""

    def __init__(self, parent: str | None) -> None:
        self.provenance = Provenance.of(None, parent)

    def describe(self, recipe: Recipe) -> None:
        self.provenance = Provenance.of(recipe, recipe.training.init_from)

    def write_card(self, staging: Path, out: Path, model: MlmtPreTrainedModel, dev_losses: dict[str, float]) -> None:
        renew_card(staging, out, model, self.provenance, dev_losses)

    def push(self, args: MlmtTrainingArguments, commit_message: str | None, **options: Any) -> CommitInfo:
        chosen = {name: value for name, value in options.items() if value is not None}
        destination = _destination(args)._replace(commit_message=commit_message, **chosen)
        return push_folder(Path(args.output_dir), destination)

    def push_once(self, args: MlmtTrainingArguments) -> None:
        push_once(Path(args.output_dir), _destination(args))


def _destination(args: MlmtTrainingArguments) -> Destination:
    repo_id = args.hub_model_id or Path(args.output_dir).resolve().name
    return Destination(repo_id, args.hub_private_repo, args.hub_revision, args.hub_token)
