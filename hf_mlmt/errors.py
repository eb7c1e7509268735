"""The error for a user's mistake. It is defined in `model/`, which must work as remote code on its own."""

from hf_mlmt.model.errors import UserError, unknown

__all__ = ["UserError", "unknown"]
