"""What a trainer needs from `publish/`, which lies above it. `hf_mlmt/__init__.py` connects the two.

This file imports no torch.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol


class Publisher(Protocol):
    """Writes the card of a run's model, and uploads the model."""

    def describe(self, recipe: Any) -> None:
        """Have the cards give this resolved recipe, and name its parent model."""

    def write_card(self, staging: Path, out: Path, model: Any, dev_losses: dict[str, float]) -> None:
        """Write the card that goes from `staging` to `out` with a model."""

    def push(self, args: Any, commit_message: str | None, **options: Any) -> Any:
        """Upload the model in the folder of these training arguments."""

    def push_once(self, args: Any) -> None:
        """Upload that model, unless it was sent to the same place before."""


class Hooks:
    publisher_for: Callable[[str | None], Publisher]  # takes the name of the model's parent


HOOKS = Hooks()
