"""Making one commit on the Hub, with the files that a model needs and no others."""

from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi

from hf_mlmt.checkpoints.files import CARD
from hf_mlmt.errors import UserError
from hf_mlmt.model.remote import CODE
from hf_mlmt.model.text.sides import SOURCE_FILE
from hf_mlmt.model.visibility import open_repository
from hf_mlmt.storage.old_uploads import OBSOLETE_CODE_FILES

# This stands for the model in its card, until an upload gives it an id.
UNNAMED = "FOLDER_OR_HUB_ID"

_WEIGHT_FILES = ("model*.safetensors", "model.safetensors.index.json")
_CONFIG_FILES = ("config.json", "generation_config.json", "recipe.yaml")
_TOKENIZER_FILES = (
    "tokenizer.json",
    SOURCE_FILE,
    "tokenizer_config.json",
    "added_tokens.json",
    "vocab.json",
    "*.spm",
    "*piece*.model",
)
# Only files that match these patterns are uploaded.
_UPLOADED = (CARD, CODE, *_WEIGHT_FILES, *_CONFIG_FILES, *_TOKENIZER_FILES)

_OTHER_WEIGHT_FILES = ("pytorch_model*.bin*", "tf_model*.h5*", "flax_model*.msgpack*", "adapter_model.*")
_OTHER_CONFIG_FILES = ("adapter_config.json", "training_args.bin")
_OTHER_TOKENIZER_FILES = ("special_tokens_map.json", "merges.txt", "vocab.txt", "tokenizer.model")
# An earlier model may have left such files in the repository, where they could be loaded in place of ours.
_STALE = (*_UPLOADED, *_OTHER_WEIGHT_FILES, *_OTHER_CONFIG_FILES, *_OTHER_TOKENIZER_FILES, *OBSOLETE_CODE_FILES)


class Destination(NamedTuple):
    """Where and how a model is uploaded. A new repository is private unless `private` is False."""

    repo_id: str
    private: bool | None = None
    revision: str | None = None
    token: str | bool | None = None
    commit_message: str | None = None
    create_pr: bool = False


def upload(folder: Path, to: Destination, retry: str = "Nothing is lost: try again.") -> CommitInfo:
    """Upload a model's files in one commit, so that a failure leaves the repository as it was.

    The message about a failure ends with `retry`.
    """
    api = HfApi(token=to.token)
    repo_id = to.repo_id
    try:
        repo_id = open_repository(repo_id, to.private, to.token)
        if to.revision and not to.revision.startswith("refs/"):
            api.create_branch(repo_id, branch=to.revision, exist_ok=True)
        return api.create_commit(
            repo_id,
            _operations(folder, repo_id, api.list_repo_files(repo_id, revision=to.revision)),
            commit_message=to.commit_message or "Upload the model",
            revision=to.revision,
            create_pr=to.create_pr,
        )
    except UserError:
        raise
    except Exception as error:  # The Hub's client, its HTTP library and Xet each raise their own kinds.
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise UserError(f"The upload to {repo_id} failed: {reason}. {retry}") from None


def _operations(folder: Path, repo_id: str, files_there: list[str]) -> list[CommitOperationAdd | CommitOperationDelete]:
    """Add the model's files, and delete the stale ones at the top of the repository."""
    content: dict[str, Path | bytes] = {file.name: file for file in folder.iterdir() if _matches(file.name, _UPLOADED)}
    content[CARD] = (folder / CARD).read_bytes().replace(UNNAMED.encode(), repo_id.encode())
    others = sorted(set(files_there) - content.keys())
    added = [CommitOperationAdd(name, source) for name, source in sorted(content.items())]
    deleted = [CommitOperationDelete(name) for name in others if "/" not in name and _matches(name, _STALE)]
    return [*added, *deleted]


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)
