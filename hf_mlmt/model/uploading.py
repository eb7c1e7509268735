"""Uploading a checkpoint to the Hub: what it takes to run the model, and nothing else."""

import filecmp
import json
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, ModelCard, get_token
from huggingface_hub.utils import validate_repo_id
from transformers import AutoTokenizer
from transformers.dynamic_module_utils import get_relative_import_files
from transformers.utils import cached_file

from .errors import UserError
from .versions import TRANSFORMERS

CARD, WEIGHTS = "README.md", "model.safetensors"
UNNAMED = "FOLDER_OR_HUB_ID"  # stands for the model in its card, until it has an id
_FILES = [CARD, "config.json", "generation_config.json", "model*.safetensors", "model.safetensors.index.json"]
_FILES += ["recipe.yaml", "tokenizer.json", "tokenizer_config.json", "vocab.json", "source.spm", "target.spm"]
# What another model may have left in the repository, where it could be loaded in place of ours.
_STALE = [
    *_FILES,
    "pytorch_model*.bin*",
    "tf_model*.h5*",
    "flax_model*.msgpack*",
    "adapter_config.json",
    "adapter_model.*",
]
_STALE += [
    "training_args.bin",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "vocab.txt",
    "*piece*.model",
]
_STALE += [
    "tokenizer.model",
    "modeling.py",
    "gnmt.py",
    *(file.name for file in Path(__file__).parent.glob("[a-z]*.py")),
]
_TERMS = ("license", "license_name", "license_link")
_BARE_CARD = f"""---
library_name: transformers
pipeline_tag: translation
language: {{languages}}
tags: [hf_mlmt]
{{terms}}---

Made with hf_mlmt. Its data and scores were not recorded. It needs torch and `{TRANSFORMERS}`.

```python
from transformers import pipeline

translator = pipeline("translation", model="{UNNAMED}", trust_remote_code=True)
translator("Good morning.", tgt_lang={{target!r}})
```
"""


def check_upload(repo_id: str, token: Any = None) -> None:
    """What can be known without the network."""
    try:
        validate_repo_id(repo_id)
    except ValueError:
        raise UserError(f"'{repo_id}' cannot be a model's id on the Hub. Write it as NAME or OWNER/NAME.") from None
    if not (isinstance(token, str) and token) and not get_token():
        raise UserError("Uploading needs a Hugging Face token with write access. Run `hf auth login`, or set HF_TOKEN.")


def open_repository(repo_id: str, private: bool | None, token: Any) -> str:
    """Make the repository if it is new, and return its full id. It is private unless `private` is False."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
    # Asking for a private repository leaves one that exists as it is.
    is_private = api.model_info(repo_id).private
    if private and is_private is False:
        raise UserError(f"{repo_id} exists and is public, so nothing was uploaded. Make it private, or use another id.")
    if private is None and is_private is False:
        warnings.warn(f"{repo_id} exists and is public, so anyone can read this upload.", stacklevel=2)
    if private is False and is_private:
        warnings.warn(f"{repo_id} exists and stays private. Its settings on the Hub can make it public.", stacklevel=2)
    return repo_id


def upload(
    folder: Path,
    repo_id: str,
    *,
    private: bool | None = None,
    token: Any = None,
    commit_message: str | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    retry: str = "Nothing is lost: try again.",
) -> Any:
    """One commit, so that a failure leaves the repository as it was."""
    check_upload(repo_id, token)
    files = [file for file in folder.iterdir() if any(fnmatch(file.name, pattern) for pattern in _FILES)]
    code = next(path for name in ("modeling.py", "gnmt.py") if (path := folder / name).exists())
    files += [code, *map(Path, get_relative_import_files(code))]
    content: dict[str, Any] = {file.name: file for file in files}
    api = HfApi(token=token)
    try:
        repo_id = open_repository(repo_id, private, token)
        if revision and not revision.startswith("refs/"):
            api.create_branch(repo_id, branch=revision, exist_ok=True)
        content[CARD] = content[CARD].read_bytes().replace(UNNAMED.encode(), repo_id.encode())
        operations: list[Any] = [CommitOperationAdd(name, source) for name, source in sorted(content.items())]
        others = sorted(set(api.list_repo_files(repo_id, revision=revision)) - content.keys())
        stale = [name for name in others if "/" not in name and any(fnmatch(name, pattern) for pattern in _STALE)]
        operations += map(CommitOperationDelete, stale)
        message = commit_message or "Upload the model"
        return api.create_commit(repo_id, operations, commit_message=message, revision=revision, create_pr=create_pr)
    except UserError:
        raise
    except Exception as error:  # the Hub's client, its HTTP library and Xet each have their own
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise UserError(f"The upload to {repo_id} failed: {reason}. {retry}") from None


def push_model(model: Any, tokenizer: Any, repo_id: str, **options: Any) -> Any:
    check_upload(repo_id, options.get("token"))
    with _staged(model, tokenizer) as folder:
        return upload(folder, repo_id, **options)


@contextmanager
def _staged(model: Any, tokenizer: Any) -> Iterator[Path]:
    if tokenizer is None:
        try:
            tokenizer = AutoTokenizer.from_pretrained(model.name_or_path, config=model.config, trust_remote_code=False)
        except (OSError, ValueError):
            raise UserError("This model was not loaded from beside a tokenizer. Pass tokenizer= too.") from None
    with TemporaryDirectory() as name:
        model.save_pretrained(folder := Path(name))
        tokenizer.save_pretrained(folder)
        weights, card = (original(model.name_or_path, file) for file in (WEIGHTS, CARD))
        # A card's scores hold only for the weights that it came with.
        if card and weights and (folder / WEIGHTS).exists() and filecmp.cmp(weights, folder / WEIGHTS, shallow=False):
            shutil.copyfile(card, folder / CARD)
        else:
            targets = model.config.offered_targets()
            languages = sorted({code.partition("-")[0] for code in [*targets, *(model.config.source_languages or [])]})
            terms = "".join(f"{key}: {json.dumps(value)}\n" for key, value in terms_of(model.name_or_path).items())
            text = _BARE_CARD.format(languages=languages, terms=terms, target=next(iter(targets), None))
            (folder / CARD).write_text(text, encoding="utf-8")
        yield folder


def card_metadata(model: str) -> dict[str, Any]:
    """The metadata in the card of a model in a folder or on the Hub. Empty if it has none that can be read."""
    try:
        return (
            ModelCard.load(card, ignore_metadata_errors=True).data.to_dict() if (card := original(model, CARD)) else {}
        )
    except Exception:  # a card is edited by hand, and YAML's errors have no common base with the others
        return {}


def terms_of(model: str) -> dict[str, Any]:
    """The licence in a model's card, which also holds for what is made from it."""
    return {key: value for key, value in card_metadata(model).items() if key in _TERMS}


def is_local(name: str) -> bool:
    """Whether this is meant as a path, even if nothing is there, and not as an id on the Hub."""
    path = Path(name)
    return path.is_absolute() or len(path.parts) > 2 or Path(*path.parts[:1]).exists()


def original(model: str, name: str) -> Path | None:
    """A file of a model in a folder or on the Hub, if it has it."""
    if not model or is_local(model):
        return Path(model, name) if model and Path(model, name).is_file() else None
    try:
        return Path(found) if (found := cached_file(model, name)) else None
    except (OSError, ValueError):
        return None
