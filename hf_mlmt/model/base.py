"""What the Transformer and the GNMT baseline have in common."""

import shutil
from contextlib import suppress
from os import PathLike
from pathlib import Path
from traceback import walk_stack
from typing import Any

from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.dynamic_module_utils import get_class_from_dynamic_module

from .config import MlmtConfig
from .decoding.tuned_search import TUNED_SEARCH
from .errors import UserError
from .hooks import HOOKS
from .remote import CODE, write_remote_code
from .sharing.packing import IGNORE
from .text.tokenizer import stored_tokenizer
from .visibility import open_repository


class MlmtPreTrainedModel(PreTrainedModel):
    config: MlmtConfig
    accepts_loss_kwargs = True

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        """Shift the labels to the right, behind the token that the decoder starts from."""
        config = self.config
        shifted = F.pad(labels[:, :-1], (1, 0), value=config.decoder_start_token_id)
        if config.naming == "start_token":
            # mBART's decoder starts from the language's token, which is each row's last label.
            without_padding = labels.masked_fill(labels == config.pad_token_id, IGNORE)
            last = up_to_last(without_padding).sum(1, True) - 1
            shifted[:, :1] = labels.gather(1, last)
        return shifted.masked_fill(shifted == IGNORE, config.pad_token_id)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Load a model. The arguments and the result are those of Transformers' `from_pretrained`.

        `transformers.pipeline` runs a checkpoint's own pipeline, and so it gets the checkpoint's own model class too.
        """
        is_installed = Path(__file__).name != CODE
        code = getattr(kwargs.get("config"), "auto_map", None)
        if not (is_installed and code and kwargs.get("trust_remote_code") and _is_called_by_pipeline()):
            return super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        hub = {name: kwargs[name] for name in ("revision", "token", "cache_dir", "local_files_only") if name in kwargs}
        own: Any = get_class_from_dynamic_module(code["AutoModelForSeq2SeqLM"], pretrained_model_name_or_path, **hub)
        kwargs["config"] = own.config_class.from_pretrained(pretrained_model_name_or_path, **hub)
        return own.from_pretrained(pretrained_model_name_or_path, *args, **kwargs)

    def save_pretrained(self, save_directory: str | PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the model with its code, so that it also loads where hf_mlmt is not installed.

        Args:
            save_directory: The folder to write into.
            kwargs: Those of Transformers' `save_pretrained`. A repository that `push_to_hub=True` makes is private
                unless `private=False`.
        """
        folder = Path(save_directory)
        if kwargs.get("push_to_hub"):
            open_repository(kwargs.get("repo_id", folder.name), kwargs.get("private"), kwargs.get("token"))
        code = write_remote_code(self, folder) if kwargs.get("is_main_process", True) else None
        if self.can_generate():
            # With this entry, even if it is empty, a ban on repeats beside it is known to be the user's.
            setattr(self.generation_config, TUNED_SEARCH, getattr(self.generation_config, TUNED_SEARCH, {}))
            self.generation_config._from_model_config = False  # or Transformers would not read the entry
        super().save_pretrained(save_directory, *args, **kwargs)
        if code is not None:  # safetensors writes its files for their owner alone
            for weights in folder.glob("model*.safetensors"):
                with suppress(PermissionError):  # some file systems have no permissions
                    shutil.copymode(code, weights)

    def push_to_hub(self, repo_id: str, *, tokenizer: PreTrainedTokenizerBase | None = None, **options: Any) -> Any:
        """Upload the model with its tokenizer, its code and its card.

        Args:
            repo_id: The repository on the Hub, as `NAME` or `OWNER/NAME`.
            tokenizer: By default the one in the folder that the model was loaded from.
            options: `private`, `token`, `commit_message`, `revision` and `create_pr`. A new repository is private
                unless `private=False`.

        Returns:
            The commit that was made on the Hub.
        """
        if tokenizer is None:
            try:
                tokenizer = stored_tokenizer(str(self.name_or_path), self.config)
            except (OSError, ValueError):
                raise UserError("This model was not loaded from beside a tokenizer. Pass tokenizer= too.") from None
        if HOOKS.push_model is not None:
            return HOOKS.push_model(self, tokenizer, repo_id, **options)
        repo_id = open_repository(repo_id, options.pop("private", None), options.get("token"))
        tokenizer.push_to_hub(repo_id, **options)
        return super().push_to_hub(repo_id, **options)


def _is_called_by_pipeline() -> bool:
    """Look at the call stack, because the Auto classes use up the argument that `pipeline` sets."""
    return any(frame.f_globals.get("__name__") == "transformers.pipelines.base" for frame, _ in walk_stack(None))


def up_to_last(labels: Tensor) -> Tensor:
    """Return the positions to compute. An ignored label before a counted one is still context for it."""
    return (labels != IGNORE).flip(1).cumsum(1).flip(1) > 0
