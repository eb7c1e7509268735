"""Saying why a model cannot be fetched from the Hub."""

from collections.abc import Iterator

from huggingface_hub import get_token, is_offline_mode
from huggingface_hub.errors import (
    GatedRepoError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from hf_mlmt.errors import UserError


def hub_error(name: str, error: BaseException, token: object = None) -> UserError | None:
    """Return the error that names the cause, if the failure is one of access. Transformers wraps the Hub's own."""
    causes = list(_causes(error))

    def is_caused_by(kind: type[BaseException]) -> bool:
        return any(isinstance(cause, kind) for cause in causes)

    login = "your token has no access to it" if token or get_token() else "no token is set: run `hf auth login`"
    if is_caused_by(GatedRepoError):
        return UserError(f"{name} is gated, and {login}. Accept its terms at https://huggingface.co/{name}.")
    if is_caused_by(RepositoryNotFoundError):
        return UserError(f"{name} is no model folder, and on the Hub it does not exist, or it is private and {login}.")
    if is_caused_by(RevisionNotFoundError):
        return UserError(f"{name} is on the Hub, but has no such revision.")
    if is_offline_mode():
        return UserError(
            f"{name} is no model folder, and is not wholly in the cache. HF_HUB_OFFLINE is set, so it cannot be "
            "downloaded. Unset that, or give the folder of a copy."
        )
    if is_caused_by(LocalEntryNotFoundError):
        return UserError(
            f"{name} is no model folder, and is not wholly in the cache. The Hub cannot be reached, as if this machine "
            "were offline. Check the connection, or give the folder of a copy."
        )
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
