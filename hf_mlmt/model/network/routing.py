"""Finding each row's target language, and so its group, from the ids that name it."""

from torch import Tensor

from ..config import MlmtConfig
from ..errors import UserError


def named_targets(config: MlmtConfig, ids: Tensor) -> Tensor:
    """Return each row's position in `config.target_languages()`. The rows begin with the ids that name it."""
    marks = config.target_marks()
    lengths, found = sorted({len(mark) for mark in marks}, reverse=True), []
    for number, row in enumerate(ids[:, : lengths[0]].tolist()):
        if (mark := next((tuple(row[:n]) for n in lengths if tuple(row[:n]) in marks), None)) is None:
            if config.naming != "tag":
                raise UserError(f"Row {number} names no target language. Pass language_ids, or tgt_lang to generate().")
            raise UserError(
                f"Row {number} starts with id {row[0]}, which is not a language tag. Put one of "
                f"{config.language_tags} first, or pass tgt_lang to generate()."
            )
        found.append(marks[mark])
    return ids.new_tensor(found)


def groups_of(config: MlmtConfig, language_ids: Tensor | None) -> Tensor | None:
    """Return each row's group, or None for a model in which all languages share everything."""
    if language_ids is None or not (plan := config.sharing_plan()).routes:
        return None
    groups = {language: group for group, languages in enumerate(plan.groups) for language in languages}
    return language_ids.new_tensor([groups[language] for language in config.target_languages()])[language_ids]


def groups_by_source(config: MlmtConfig, input_ids: Tensor, language_ids: Tensor | None) -> Tensor | None:
    """Return each row's group as far as the encoder's input tells it. A missing tag is an error in any model."""
    if (
        language_ids is None
        and not config.names_target_in_decoder
        and (config.language_tags or config.sharing_plan().routes)
    ):
        language_ids = named_targets(config, input_ids)
    return groups_of(config, language_ids)


def targets_by_decoder(config: MlmtConfig, decoder_input_ids: Tensor) -> Tensor:
    """Return each row's target, for a model whose decoder is told it."""
    return named_targets(config, decoder_input_ids[:, int(config.naming == "first_token") :])


def marks_in(config: MlmtConfig, embeds: Tensor, table: Tensor) -> Tensor:
    """Return the ids of the marks that embedded rows begin with, and -1 elsewhere. `table` embeds every id."""
    marks = config.target_marks()
    ids = embeds.new_tensor(sorted({one for mark in marks for one in mark}), dtype=int)  # type: ignore[arg-type]
    start = embeds[:, : 1 + max(map(len, marks)), None].detach().float()
    similarity, nearest = (start * table[ids]).sum(3).div(start.norm(dim=3) * table[ids].norm(dim=1)).max(2)
    return ids[nearest].where(similarity > 0.99, -1)
