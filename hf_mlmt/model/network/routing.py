"""Finding each row's languages, and so its route, from the ids that name them."""

import torch
from torch import Tensor

from ..config import MlmtConfig
from ..errors import UserError
from ..sharing.plan import SharingPlan

LEAST_MARK_SIMILARITY = 0.99  # the cosine above which a vector is taken for a mark's embedding


def named_targets(config: MlmtConfig, ids: Tensor) -> Tensor:
    """Return each row's position in `config.target_languages()`. The rows begin with the ids that name it."""
    marks = config.target_marks()
    lengths = sorted({len(mark) for mark in marks}, reverse=True)
    positions = []
    for number, row in enumerate(ids[:, : lengths[0]].tolist()):
        beginnings = (tuple(row[:length]) for length in lengths)
        position = next((marks[beginning] for beginning in beginnings if beginning in marks), None)
        if position is None and config.naming != "tag":
            raise UserError(f"Row {number} names no target language. Pass language_ids, or tgt_lang to generate().")
        if position is None:
            raise UserError(
                f"Row {number} starts with id {row[0]}, which is not a language tag. Put one of "
                f"{config.language_tags} first, or pass tgt_lang to generate()."
            )
        positions.append(position)
    return ids.new_tensor(positions)


def targets_by_decoder(config: MlmtConfig, decoder_input_ids: Tensor) -> Tensor:
    """Return each row's target, for a model whose decoder is told it."""
    start = 1 if config.forces_first_token else 0
    return named_targets(config, decoder_input_ids[:, start:])


def routes_of(plan: SharingPlan, language_ids: Tensor | None) -> Tensor | None:
    """Return each row's route, or None for a model in which all languages share everything."""
    if language_ids is None or not plan.routes:
        return None
    return language_ids.new_tensor(plan.route_by_language_id)[language_ids]


def routes_by_input(config: MlmtConfig, input_ids: Tensor, language_ids: Tensor | None) -> Tensor | None:
    """Return each row's route as far as the encoder's input tells it. A missing tag is an error in any model."""
    plan = config.sharing_plan()
    if language_ids is None and not config.names_target_in_decoder and (config.language_tags or plan.routes):
        language_ids = named_targets(config, input_ids)
    return routes_of(plan, language_ids)


def refuse_unnamed_sources(plan: SharingPlan) -> None:
    """Refuse rows without `language_ids` if the encoder depends on their source, which a tag does not tell."""
    if plan.routes_by_source:
        raise UserError(
            "This model's encoder depends on the source language. Pass src_lang to generate(), or language_ids with "
            "config.language_id(source, target) for each row."
        )


def marks_in(config: MlmtConfig, embeds: Tensor, table: Tensor) -> Tensor:
    """Return the ids of the marks that embedded rows begin with, and -1 elsewhere. `table` embeds every id."""
    marks = config.target_marks()
    ids = embeds.new_tensor(sorted({token for mark in marks for token in mark}), dtype=torch.long)
    beginnings = embeds[:, : 1 + max(map(len, marks)), None].detach().float()  # [rows, tokens, 1, d]
    cosines = (beginnings * table[ids]).sum(3) / (beginnings.norm(dim=3) * table[ids].norm(dim=1))
    similarity, nearest = cosines.max(2)
    return ids[nearest].where(similarity > LEAST_MARK_SIMILARITY, -1)
