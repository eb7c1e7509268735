"""Storing what was chosen on dev after the last checkpoint was written."""

from collections.abc import Mapping
from pathlib import Path

from transformers import GenerationConfig
from transformers.utils import GENERATION_CONFIG_NAME

from hf_mlmt.storage.atomic import atomic_files


def store_entries(entries: Mapping[str, object], folder: Path) -> None:
    """Put entries into a saved model's `generation_config.json`, from where every engine takes them."""
    config = GenerationConfig.from_pretrained(folder)
    for name, value in entries.items():
        setattr(config, name, value)
    config._from_model_config = False  # Otherwise Transformers would not read them.
    with atomic_files(folder, last=GENERATION_CONFIG_NAME) as staging:
        config.save_pretrained(staging)
