"""`mlmt import`: a Marian checkpoint becomes one of ours."""

from pathlib import Path
from typing import Any

import torch

from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.loading import load_pretrained, model_type
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.surgery.marian import from_marian, languages_of
from hf_mlmt.workflows.saving import save_model


def import_marian(name: str, out: Path) -> Any:
    """Returns the new model's config."""
    if (kind := model_type(name)) == MlmtConfig.model_type:
        raise UserError(f"{name} is one of hf_mlmt's own already.")
    if kind != "marian":
        raise UserError(f"{name} is a '{kind}' model, and only Marian's layers are the same as hf_mlmt's.")
    stock, tokenizer = load_pretrained(name, dtype=torch.float32)
    if not hasattr(tokenizer, "spm_source") or tokenizer.separate_vocabs:
        raise UserError(f"{name} cannot be imported: it needs a MarianTokenizer with one vocabulary for both sides.")
    model = from_marian(stock, **languages_of(tokenizer))
    tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = True  # a typed </s> stays text
    save_model(model, tokenizer, out, Provenance.of(None, name))
    return model.config
