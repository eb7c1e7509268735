"""How a setting is declared. Checking, resuming, the trainer's arguments and the settings page all follow from that."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any, NamedTuple, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from hf_mlmt.errors import UserError
from hf_mlmt.settings.defaults.facts import Rule
from hf_mlmt.settings.pairs import parse_language, parse_pairs


class Range(NamedTuple):
    lowest: float
    highest: float

    def __str__(self) -> str:
        lowest, highest = (f"{limit:,}" if isinstance(limit, int) else f"{limit:g}" for limit in self)
        return f"from {lowest} to {highest}"

    def check(self, key: str, value: object) -> None:
        """Refuse a number outside this range, or a list that holds one."""
        numbers = value if isinstance(value, list | tuple) else [value]
        for number in numbers:
            if isinstance(number, int | float) and not self.lowest <= number <= self.highest:
                raise UserError(f"{key} cannot be {number}: it should be {self}.")


COUNT = Range(1, 10**9)
COUNT_OR_ZERO = Range(0, 10**9)
INTERVAL = Range(1e-6, 10**9)  # in steps, or under 1 as a share of the run
SHARE = Range(0, 1)
BELOW_ONE = Range(0, 0.999999)
RATE = Range(0, 1000)
SEED = Range(0, 2**32 - 1)
MINUTES = Range(1e-4, 1e6)
KEPT_SHARE = Range(0.001, 0.999)
WEIGHT_BUDGET = Range(1e-6, 10)


class OnResume(Enum):
    """What becomes of a setting when a run is resumed."""

    MUST_MATCH = auto()  # it decides what is trained
    MAY_CHANGE = auto()  # it says where things are, or what is shown
    KEPT = auto()  # the run keeps its recorded value, whatever is asked


@dataclass(frozen=True)
class Declaration:
    help: str
    default: object = None
    range: Range | None = None
    automatic: Rule | None = None  # gives the value if the user does not
    on_resume: OnResume = OnResume.MUST_MATCH
    for_trainer: bool = False  # whether `MlmtTrainingArguments` has it too


def setting(help: str, default: object = None, **details: Any) -> Any:
    """Declare a field of a section. The arguments are those of `Declaration`."""
    field: Any = Field(default, description=help)
    field.metadata.append(Declaration(help, default, **details))
    return field


class Section(BaseModel):
    """A group of settings. A class named `DataSettings` has the keys that begin with `data.`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        """Return each setting's declaration, by its name in the section."""
        return {
            name: entry
            for name, field in cls.model_fields.items()
            for entry in field.metadata
            if isinstance(entry, Declaration)
        }

    @field_validator("*", mode="before")
    @classmethod
    def _no_boolean_for_a_number(cls, value: object, info: ValidationInfo) -> object:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
            return str(value).lower()
        return value

    @model_validator(mode="after")
    def _in_range(self) -> "Section":
        section = type(self).__name__.removesuffix("Settings").lower()
        for name, declaration in self.declarations().items():
            if declaration.range:
                declaration.range.check(f"{section}.{name}", getattr(self, name))
        return self

    def given(self) -> dict[str, Any]:
        """Return the settings that have a value."""
        return self.model_dump(exclude_none=True)


def _in_one_spelling(pairs: object) -> object:
    if isinstance(pairs, str | list):
        return ",".join(map(str, parse_pairs(pairs)))
    return pairs


Language = Annotated[str, AfterValidator(parse_language)]
Pairs = Annotated[str, BeforeValidator(_in_one_spelling)]
