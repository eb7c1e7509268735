"""The trainer's upload. Transformers' own would send the whole folder, with the checkpoints and local paths."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hf_mlmt.publish.hub import push_folder


class PushesBestModel:
    args: Any
    save_model: Callable[..., None]

    def init_hf_repo(self, *args: Any, **kwargs: Any) -> None:
        """The repository is made with the upload, so that a run needs no network before its end."""

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """Checkpoints hold the optimizer's state, and stay here."""

    def _finish_current_push(self) -> None:
        """No upload runs in the background."""

    def push_to_hub(self, commit_message: str | None = None, *, token: str | None = None, **options: Any) -> Any:
        """Upload the best model to `hub_model_id`, by default the name of `output_dir`."""
        args, folder = self.args, Path(self.args.output_dir)
        if not (folder / "config.json").exists():
            self.save_model(_internal_call=True)
        options = (
            self.upload_options() | {"commit_message": commit_message} | ({"token": token} if token else {}) | options
        )
        return push_folder(folder, **options) if args.should_save else None

    def upload_options(self) -> dict[str, Any]:
        """Where the arguments say that the model goes."""
        args = self.args
        repo_id = args.hub_model_id or Path(args.output_dir).resolve().name
        return {
            "repo_id": repo_id,
            "private": args.hub_private_repo,
            "revision": args.hub_revision,
            "token": args.hub_token,
        }
