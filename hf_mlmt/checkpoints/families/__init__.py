"""The stock families. Each file in this package has one table, `FAMILY`, which is used in both directions."""

from importlib import import_module
from pkgutil import iter_modules

from hf_mlmt.checkpoints.families.family import EncoderFamily, Family
from hf_mlmt.errors import UserError

_MODULES = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
_TABLES: list[Family | EncoderFamily] = [module.FAMILY for module in _MODULES if hasattr(module, "FAMILY")]
FAMILIES = {family.model_type: family for family in _TABLES if isinstance(family, Family)}
ENCODER_FAMILIES = {
    model_type: family for family in _TABLES if isinstance(family, EncoderFamily) for model_type in family.model_types
}


def family_of(model_type: str, name: str) -> Family:
    """Return the table for a stock translation model's type. `name` is the model's, for the message if it has none."""
    if model_type in ENCODER_FAMILIES:
        raise lacks_decoder(name)
    if model_type not in FAMILIES:
        translators = ", ".join(family.names for family in FAMILIES.values())
        encoders = ", ".join(dict.fromkeys(family.names for family in ENCODER_FAMILIES.values()))
        raise UserError(
            f"{name} is a '{model_type}' model, which is not supported. These are: hf_mlmt's own, {translators}. "
            f"A training can also start from these text encoders: {encoders}."
        )
    return FAMILIES[model_type]


def lacks_decoder(name: str) -> UserError:
    """Return the error for a text encoder that is asked to do what only a translation model can."""
    return UserError(
        f"{name} is a text encoder, which has no decoder and cannot translate yet. Train one on it with "
        f"mlmt train training.init_from={name}, or from Python with hf_mlmt.load_model(MODEL, corpus)."
    )
