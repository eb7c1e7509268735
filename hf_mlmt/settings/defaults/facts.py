"""What the automatic defaults know: the corpus, the machine, the parent model and the other settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from hf_mlmt.settings.defaults.speed import Speed


class Choice(NamedTuple):
    """The value of an automatic default, and the reason that `recipe.yaml` shows for it."""

    value: object
    reason: str


Rule = Callable[["Facts"], Choice | None]  # None leaves the setting without a value


@dataclass(frozen=True)
class Parent:
    """The trained model that a run starts from."""

    dropout: float
    label_smoothing: float
    is_of_stock_family: bool
    is_loaded_whole: bool = True
    is_split_now: bool = False  # whether the run gives its languages new weights of their own


@dataclass(frozen=True)
class TextEncoder:
    """The text encoder that a run starts from. If a decoder was trained on it, that model is also the `Parent`."""

    layers: int
    width: int
    ffn_dim: int

    @property
    def weights_per_layer(self) -> int:
        return self.width * (4 * self.width + 2 * self.ffn_dim)


@dataclass(frozen=True)
class Facts:
    """`facts["training.batch_tokens"]` is the value that the user gave a setting, or else its automatic default."""

    corpus_tokens: float  # on the target side of the train split
    languages: int
    speed: Speed
    targets: int = 1  # the number of target languages
    batches_per_step: int = 1
    focus_tokens: float = 0  # the corpus tokens of the pairs in `training.focus`
    has_both_ways: bool = False  # whether some pair is trained in both directions
    parent: Parent | None = None
    encoder: TextEncoder | None = None
    # The sources that the encoder reads badly, or with a focus those among its pairs.
    badly_read: tuple[str, ...] = ()
    reads_most_sources_badly: bool = False  # of all the sources
    given: Mapping[str, Any] = field(default_factory=dict)  # by `section.key`, as `rules` is
    rules: Mapping[str, Rule] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Any:
        if key in self.given:
            return self.given[key]
        choice = self.choice(key)
        return None if choice is None else choice.value

    def choice(self, key: str) -> Choice | None:
        """Return a setting's automatic default, if it has one."""
        if key in self.rules and key not in self._choices:
            self._choices[key] = self.rules[key](self)
        return self._choices.get(key)

    @cached_property
    def _choices(self) -> dict[str, Choice | None]:
        return {}

    @property
    def has_stock_parent(self) -> bool:
        """Whether the run starts from any part of a model that was trained elsewhere."""
        return self.parent is not None and self.parent.is_of_stock_family

    @property
    def is_pretrained(self) -> bool:
        """Whether it starts from all of such a model, so that nothing is known of the size of its weights."""
        return self.parent is not None and self.parent.is_of_stock_family and self.parent.is_loaded_whole

    @property
    def is_timed(self) -> bool:
        """Whether `training.minutes` is the only budget."""
        return self["training.max_steps"] is None and self["training.epochs"] is None

    @property
    def is_timed_on_accelerator(self) -> bool:
        """Whether a new model is trained against the clock on an accelerator, whose idle time it may as well use."""
        return self.parent is None and self.is_timed and not self.speed.on_cpu


def clamp(value: float, lowest: float, highest: float) -> float:
    """Return the nearest value within the limits."""
    return min(max(value, lowest), highest)
