"""One commit to the Hub, with what it takes to run a model and nothing else."""

from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi

from hf_mlmt.checkpoints.files import CARD
from hf_mlmt.errors import UserError
from hf_mlmt.model.remote import CODE
from hf_mlmt.model.visibility import open_repository
from hf_mlmt.storage.old_uploads import OBSOLETE_CODE_FILES

UNNAMED = "FOLDER_OR_HUB_ID"  # stands for the model in its card, until it has an id
_FILES = (
    *(
        CARD,
        CODE,
        "recipe.yaml",
        "config.json",
        "generation_config.json",
        "model*.safetensors",
        "model.safetensors.index.json",
    ),
    *("tokenizer.json", "tokenizer_config.json", "added_tokens.json", "vocab.json", "*.spm", "*piece*.model"),
)
# What another model may have left in the repository, where it could be loaded in place of ours.
_STALE = (
    *_FILES,
    *("pytorch_model*.bin*", "tf_model*.h5*", "flax_model*.msgpack*", "adapter_config.json", "adapter_model.*"),
    *("training_args.bin", "special_tokens_map.json", "merges.txt", "vocab.txt", "tokenizer.model"),
    *OBSOLETE_CODE_FILES,
)


class Destination(NamedTuple):
    repo_id: str
    private: bool | None = None  # a new repository is private unless this is False
    revision: str | None = None
    token: str | bool | None = None
    commit_message: str | None = None
    create_pr: bool = False


def upload(folder: Path, to: Destination, retry: str = "Nothing is lost: try again.") -> CommitInfo:
    """Upload a model's files in one commit, so that a failure leaves the repository as it was."""
    content: dict[str, Path | bytes] = {file.name: file for file in folder.iterdir() if _matches(file.name, _FILES)}
    api, repo_id = HfApi(token=to.token), to.repo_id
    try:
        repo_id = open_repository(repo_id, to.private, to.token)
        if to.revision and not to.revision.startswith("refs/"):
            api.create_branch(repo_id, branch=to.revision, exist_ok=True)
        content[CARD] = (folder / CARD).read_bytes().replace(UNNAMED.encode(), repo_id.encode())
        others = sorted(set(api.list_repo_files(repo_id, revision=to.revision)) - content.keys())
        added = [CommitOperationAdd(name, source) for name, source in sorted(content.items())]
        deleted = [CommitOperationDelete(name) for name in others if "/" not in name and _matches(name, _STALE)]
        message = to.commit_message or "Upload the model"
        return api.create_commit(
            repo_id, [*added, *deleted], commit_message=message, revision=to.revision, create_pr=to.create_pr
        )
    except UserError:
        raise
    except Exception as error:  # the Hub's client, its HTTP library and Xet each have their own
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise UserError(f"The upload to {repo_id} failed: {reason}. {retry}") from None


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)
