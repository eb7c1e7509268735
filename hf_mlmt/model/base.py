"""What the Transformer and the GNMT baseline have in common."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import GenerationMixin, PreTrainedModel

from .config import MlmtConfig
from .errors import UserError
from .remote import write_remote_code
from .uploading import open_repository, push_model

IGNORE = -100


class TaggedModel(PreTrainedModel, GenerationMixin):
    """Each row's first id is the tag of its target language."""

    config: MlmtConfig
    accepts_loss_kwargs = True

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> torch.nn.Embedding:
        # The inherited method would resize one copy of the embedding and no output bias.
        raise NotImplementedError("The vocabulary of an hf_mlmt model cannot be resized.")

    def prepare_decoder_input_ids_from_labels(self, labels: Any) -> Tensor:
        shifted = F.pad(labels[:, :-1], (1, 0), value=self.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == IGNORE, self.config.pad_token_id)

    def generate(
        self, inputs: Tensor | None = None, *args: Any, tgt_lang: str | Sequence[str] | None = None, **kwargs: Any
    ) -> Any:
        """Transformers' `generate`.

        Args:
            tgt_lang: The target language, or one for each row, for ids that do not start with a tag yet.
        """
        inputs = kwargs.pop("input_ids", inputs)
        if tgt_lang is not None and inputs is not None:
            languages = [tgt_lang] * len(inputs) if isinstance(tgt_lang, str) else tgt_lang
            if len(languages) != len(inputs):
                raise UserError(f"tgt_lang names {len(languages)} languages for {len(inputs)} rows.")
            for name in languages:
                self.config.check_target(name)
            tags = inputs.new_tensor([self.config.tag_ids(name) for name in languages])
            inputs = torch.cat([tags, inputs], dim=1)
            if kwargs.get("attention_mask") is not None:
                kwargs["attention_mask"] = F.pad(kwargs["attention_mask"], (tags.shape[1], 0), value=1)
        return super().generate(inputs, *args, **kwargs)

    def save_pretrained(self, save_directory: str | PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the model with its code, so that it also loads where hf_mlmt is not installed."""
        folder, writes = Path(save_directory), kwargs.get("is_main_process", True)
        if kwargs.get("push_to_hub"):
            open_repository(kwargs.get("repo_id", folder.name), kwargs.get("private"), kwargs.get("token"))
        if writes:
            write_remote_code(self, folder)
        super().save_pretrained(save_directory, *args, **kwargs)
        # safetensors writes its files for their owner alone.
        for weights in folder.glob("model*.safetensors") if writes else ():
            with suppress(PermissionError):  # some file systems have no permissions
                shutil.copymode(folder / "config.py", weights)

    def push_to_hub(self, repo_id: str, *, tokenizer: Any = None, **options: Any) -> Any:
        """Upload the model with its tokenizer, its code and its card.

        Args:
            tokenizer: By default the one in the folder that the model was loaded from.
            options: `private`, `token`, `commit_message`, `revision` and `create_pr`. A new repository is private
                unless `private=False`.
        """
        return push_model(self, tokenizer, repo_id, **options)


def up_to_last(labels: Tensor) -> Tensor:
    """The positions to compute. An ignored label before a counted one is still context for it."""
    return (labels != IGNORE).flip(1).cumsum(1).flip(1) > 0
