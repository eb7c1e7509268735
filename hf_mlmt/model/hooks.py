"""What the installed package adds to the model. `hf_mlmt/__init__.py` fills the hooks in.

A checkpoint's own copy of the code runs without the package, so there they stay empty. This file imports no torch.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass
class Hooks:
    # Uploads a model with its card. It takes the model, its tokenizer, the repository's id and the upload's options.
    push_model: Callable[..., Any] | None = None
    # Returns the changes to the fields of a config of an earlier format version. A checkpoint's own code needs none,
    # because it was saved together with its config.
    migrate_config: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None


HOOKS = Hooks()
