"""Saving a model that no training run made."""

from pathlib import Path
from typing import Any

from hf_mlmt.hardware import processes
from hf_mlmt.publish.card import Provenance, write_card
from hf_mlmt.storage import atomic_files, claim


def save_model(model: Any, tokenizer: Any, out: Path, provenance: Provenance) -> None:
    if processes().is_main_process:
        with claim(out, None), atomic_files(out, last="config.json") as folder:
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            write_card(folder, model, provenance)
