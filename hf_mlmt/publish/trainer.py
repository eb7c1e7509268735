"""The trainer that users get: a run whose model has a card, and can go to the Hub."""

from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo
from transformers.trainer_utils import TrainOutput

from hf_mlmt.errors import UserError
from hf_mlmt.publish.card import renew_card
from hf_mlmt.publish.hub import push_folder, push_once
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.publish.uploading import Destination
from hf_mlmt.training.dev.scores import DevScores
from hf_mlmt.training.run_trainer import RunTrainer


class MlmtTrainer(RunTrainer):
    """Trains on splits of `load_corpus` or on a `Dataset`, with the tokenizer as `processing_class`.

    `output_dir` gets the best model on dev, which is also `trainer.model` afterwards, and `checkpoints/`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.provenance = Provenance.of(None, self.parent)
        if self.args.push_to_hub:
            self._refuse_adapter()

    def train(self, resume_from_checkpoint: str | bool | None = None, **kwargs: Any) -> TrainOutput:  # type: ignore[override]
        """Train or resume as `RunTrainer` does, and then upload the result if the arguments say so."""
        output = super().train(resume_from_checkpoint, **kwargs)
        if self.args.push_to_hub and self.args.should_save:
            push_once(Path(self.args.output_dir), self._destination())
        return output

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model, and upload it if the arguments say so."""
        super().save_model(output_dir, _internal_call)
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub()

    def write_card(self, staging: Path, out: Path, scores: DevScores) -> None:
        """Write the model's card with these dev losses."""
        renew_card(staging, out, self.network, self.provenance, {str(pair): scores[pair]["loss"] for pair in scores})

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        """Do nothing. The repository is made with the upload, so that a run needs no network before its end."""

    def push_to_hub(self, commit_message: str | None = None, **options: Any) -> CommitInfo | None:  # type: ignore[override]
        """Upload the best model, and none of the checkpoints, to `hub_model_id` or under the folder's name."""
        self._refuse_adapter()
        folder = Path(self.args.output_dir)
        if not (folder / "config.json").exists():
            self.save_model(_internal_call=True)
        options = {name: value for name, value in options.items() if value is not None}
        destination = self._destination()._replace(commit_message=commit_message, **options)
        return push_folder(folder, destination) if self.args.should_save else None

    def _destination(self) -> Destination:
        args = self.args
        repo_id = args.hub_model_id or Path(args.output_dir).resolve().name
        return Destination(repo_id, args.hub_private_repo, args.hub_revision, args.hub_token)

    def _refuse_adapter(self) -> None:
        if self.has_adapter:
            raise UserError("An adapter is uploaded once it is merged: model.merge_and_unload().push_to_hub(ID).")
