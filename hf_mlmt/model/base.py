"""What the Transformer and the GNMT baseline have in common."""

import shutil
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.nn import functional as F
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from .config import MlmtConfig
from .errors import UserError
from .packing import IGNORE
from .remote import write_remote_code
from .visibility import open_repository


class MlmtPreTrainedModel(PreTrainedModel):
    config: MlmtConfig
    accepts_loss_kwargs = True

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        """Shift the labels to the right, behind the token that the decoder starts from."""
        config = self.config
        shifted = F.pad(labels[:, :-1], (1, 0), value=config.decoder_start_token_id)
        if config.naming == "start_token":
            last = up_to_last(labels.masked_fill(labels == config.pad_token_id, IGNORE)).sum(1, True) - 1
            shifted[:, :1] = labels.gather(1, last)
        return shifted.masked_fill(shifted == IGNORE, config.pad_token_id)

    def save_pretrained(self, save_directory: str | PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the model with its code, so that it also loads where hf_mlmt is not installed."""
        folder, writes = Path(save_directory), kwargs.get("is_main_process", True)
        if kwargs.get("push_to_hub"):
            open_repository(kwargs.get("repo_id", folder.name), kwargs.get("private"), kwargs.get("token"))
        code = write_remote_code(self, folder) if writes else None
        super().save_pretrained(save_directory, *args, **kwargs)
        # safetensors writes its files for their owner alone.
        for weights in folder.glob("model*.safetensors") if code else ():
            with suppress(PermissionError):  # some file systems have no permissions
                shutil.copymode(str(code), weights)

    def push_to_hub(self, repo_id: str, *, tokenizer: PreTrainedTokenizerBase | None = None, **options: Any) -> Any:
        """Upload the model with its tokenizer, its code and its card.

        Args:
            tokenizer: By default the one in the folder that the model was loaded from.
            options: `private`, `token`, `commit_message`, `revision` and `create_pr`. A new repository is private
                unless `private=False`.
        """
        if tokenizer is None:
            try:
                tokenizer = AutoTokenizer.from_pretrained(
                    self.name_or_path, config=self.config, trust_remote_code=False
                )
            except (OSError, ValueError):
                raise UserError("This model was not loaded from beside a tokenizer. Pass tokenizer= too.") from None
        if find_spec("hf_mlmt"):  # not an import statement, which a checkpoint's copy of this code could not satisfy
            return import_module("hf_mlmt.publish.hub").push_model(self, tokenizer, repo_id, **options)
        repo_id = open_repository(repo_id, options.pop("private", None), options.get("token"))
        tokenizer.push_to_hub(repo_id, **options)
        return super().push_to_hub(repo_id, **options)


def up_to_last(labels: Tensor) -> Tensor:
    """Return the positions to compute. An ignored label before a counted one is still context for it."""
    return (labels != IGNORE).flip(1).cumsum(1).flip(1) > 0
