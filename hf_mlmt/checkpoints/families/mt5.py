"""mT5, which is T5 under another model type."""

from dataclasses import replace

from hf_mlmt.checkpoints.families import t5

FAMILY = replace(t5.FAMILY, model_type="mt5", names="mT5")
