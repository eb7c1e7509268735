"""Who may see a repository on the Hub. Transformers makes a new one public unless it is told otherwise."""

import warnings

from huggingface_hub import HfApi

from .errors import UserError


def open_repository(repo_id: str, private: bool | None, token: str | bool | None) -> str:
    """Make the repository if it is new, and return its full id. It is private unless `private` is False."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
    # Asking for a private repository leaves one that exists as it is.
    is_private = api.model_info(repo_id).private
    if private is not False and is_private is False:
        raise UserError(
            f"{repo_id} exists and is public, so nothing was uploaded. Use another id. To replace its model and its "
            "card in public, use mlmt push --public, private=False or training.hub_private_repo=false."
        )
    if private is False and is_private:
        warnings.warn(f"{repo_id} exists and stays private. Its settings on the Hub can make it public.", stacklevel=2)
    return repo_id
