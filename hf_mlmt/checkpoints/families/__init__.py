"""The stock families. Each file in this package has one table, `FAMILY`, which is used in both directions."""

from importlib import import_module
from pkgutil import iter_modules

from hf_mlmt.checkpoints.families.family import Family
from hf_mlmt.errors import UserError

_MODULES = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
_TABLES: list[Family] = [module.FAMILY for module in _MODULES if hasattr(module, "FAMILY")]
FAMILIES = {family.model_type: family for family in _TABLES}


def family_of(model_type: str, name: str) -> Family:
    """Return the table for a stock model type. `name` is the model's, for the message if there is none."""
    if model_type not in FAMILIES:
        known = ", ".join(family.names for family in FAMILIES.values())
        raise UserError(f"{name} is a '{model_type}' model, which is not supported. These are: hf_mlmt's own, {known}.")
    return FAMILIES[model_type]
