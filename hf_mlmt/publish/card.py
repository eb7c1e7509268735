"""Writing a new model card."""

import re
import shutil
from pathlib import Path

from huggingface_hub import ModelCardData

from hf_mlmt.checkpoints.files import CARD
from hf_mlmt.model.base import MlmtPreTrainedModel
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.sharing.plan import Owner
from hf_mlmt.model.sharing.strategies import PARTS
from hf_mlmt.publish.card_scores import record_losses
from hf_mlmt.publish.example import example_for
from hf_mlmt.publish.provenance import (
    LOCAL_DATA,
    LOCAL_MODEL,
    Provenance,
    licence_name,
    public_model,
    public_recipe,
    public_source,
)
from hf_mlmt.publish.templates import render_card
from hf_mlmt.publish.uploading import UNNAMED
from hf_mlmt.settings.loading import dump_recipe
from hf_mlmt.settings.sources import TED, Source, as_source
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.digests import file_digest

# This file holds the digest of the card as it was written, which tells whether the user has edited the card since.
_STAMP = ".mlmt-card"
_TED_IN_PATH = re.compile(r"(?i)(^|[^a-z])ted([^a-z]|$)|all_talks")
_TED_TERMS = {"license": "other", "license_name": "non-commercial"}


def public_names(sources: list[str | Source]) -> list[str]:
    """Return the names under which a card lists these recorded sources."""
    names = [str(as_source(public_source(source)).path) for source in sources]
    return list(dict.fromkeys(names))


def renew_card(
    staging: Path, out: Path, model: MlmtPreTrainedModel, provenance: Provenance, losses: dict[str, float]
) -> None:
    """Write into `staging` the card that is to replace the one in `out`. An edited card only gets the new losses."""
    is_edited = _has_edited_card(out)
    if not is_edited:
        write_card(staging, model, provenance)
    elif staging != out:
        shutil.copyfile(out / CARD, staging / CARD)
    record_losses(staging, public_names(provenance.data_sources), losses)
    if not is_edited:
        write_text(staging / _STAMP, file_digest(staging / CARD))


def _has_edited_card(folder: Path) -> bool:
    card = folder / CARD
    stamp = folder / _STAMP
    if not card.exists():
        return False
    return not stamp.exists() or stamp.read_text() != file_digest(card)


def write_card(folder: Path, model: MlmtPreTrainedModel, provenance: Provenance) -> None:
    """Write a card with everything but the scores, which `card_scores` adds."""
    config = model.config
    recipe = provenance.recipe
    text = render_card(
        "encoder_template.md" if config.lacks_decoder else "template.md",
        metadata=_metadata(config, provenance).to_yaml(),
        name=UNNAMED,
        config=config,
        example=example_for(config),
        is_gnmt=config.is_recurrent,
        parameters=model.num_parameters(),
        sources=config.source_languages or [],
        targets=config.offered_targets(),
        **_what_is_shared(config),
        kept=recipe.model.keep if recipe else None,
        base=_public_parent(provenance),
        base_terms=licence_name(provenance.terms),
        data=public_names(provenance.data_sources),
        is_ted=_was_trained_on_ted(provenance),
        recipe=dump_recipe(public_recipe(recipe)) if recipe else None,
    )
    write_text(folder / CARD, text)


def _metadata(config: MlmtConfig, provenance: Provenance) -> ModelCardData:
    """Return the card's front matter, which the Hub indexes."""
    codes = list(dict.fromkeys([*(config.source_languages or []), *config.offered_targets()]))
    base_languages = list(dict.fromkeys(code.partition("-")[0].lower() for code in codes))
    codes_with_subtags = [code for code in codes if "-" in code]
    parent = _public_parent(provenance)
    terms = _TED_TERMS if _was_trained_on_ted(provenance) else provenance.terms
    return ModelCardData(
        library_name="transformers",
        pipeline_tag=None if config.lacks_decoder else "translation",
        language=base_languages or None,
        language_bcp47=codes_with_subtags or None,
        tags=["translation", "hf_mlmt"],
        base_model=None if parent == LOCAL_MODEL else parent,
        datasets=_hub_datasets(provenance) or None,
        **terms,
    )


def _what_is_shared(config: MlmtConfig) -> dict[str, object]:
    """Return the template's values for its section on sharing."""
    strategy = config.strategy()
    targets = config.offered_targets()
    groups = []
    if strategy.is_split:
        groups = [[language for language in group if language in targets] for group in strategy.groups]
    owners: set[str] = set()
    for entries in (config.plan or {}).values():
        for owner in map(Owner.named, entries):
            if not owner.is_source:
                owners.update(owner.languages)
    return {
        "groups": [group for group in groups if group],
        "shared": [part for part in PARTS if part in strategy.shared],
        "planned": sorted(owners & set(targets)),
        "planned_sources": sorted(config.sharing_plan().named_sources),
    }


def _public_parent(provenance: Provenance) -> str | None:
    return public_model(provenance.parent) if provenance.parent else None


def _was_trained_on_ted(provenance: Provenance) -> bool:
    paths = [path for source in provenance.data_sources for path in as_source(source).paths()]
    return any(_TED_IN_PATH.search(path) for path in paths)


def _hub_datasets(provenance: Provenance) -> list[str]:
    """Return the ids of the training data that is on the Hub, without the names of their configs."""
    ids = []
    for name in public_names(provenance.data_sources):
        if name == "ted":
            ids.append(TED)
        elif name not in ("phrasebook", LOCAL_DATA):
            ids.append(name.partition(":")[0])
    return ids
