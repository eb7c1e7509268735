"""Starting from a checkpoint, with one side of it or both (Chiang et al., section 3)."""

from typing import Any

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.copying import copy_weights
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.surgery.new_language import train_only_newest

SIDES = {"both": ("encoder", "decoder"), "encoder": ("encoder",), "decoder": ("decoder",), "none": ()}


def start_from(
    parent: MlmtForConditionalGeneration, targets: list[str], load: str, freeze: str, **changes: Any
) -> MlmtForConditionalGeneration:
    """A model with the parent's shape and vocabulary. What is not loaded is random.

    When the two sides are treated differently the embedding is untied: the source embedding belongs to the
    encoder; the target embedding, the output and cross-attention to the decoder.
    """
    known = parent.config.target_languages()
    for language in targets:
        if known and language not in known:
            error = unknown("target language", language, known, "for the model in training.init_from")
            raise UserError(f"{error} To add it, use mlmt add-language.")
    if not known and len(targets) > 1:
        raise UserError(f"The model in training.init_from takes no tag, so it cannot learn {', '.join(targets)}.")
    fields: dict[str, Any] = parent.config.to_dict() | changes | ({} if known else {"untagged_language": targets[0]})
    if load in ("encoder", "decoder") or freeze in ("encoder", "decoder"):
        fields["share_encoder_decoder_embeddings"] = False
    if load != "both":  # the model can no longer translate into the parent's other languages
        if parent.config.added_languages():
            raise UserError("A model with an added language can only be loaded whole: leave training.load out.")
        fields["untrained_targets"] = fields["source_languages"] = None
        fields["language_tags"] = {name: tag for name, tag in fields["language_tags"].items() if name in targets}
        groups = [[name for name in group if name in targets] for group in fields["language_groups"] or []]
        fields["language_groups"] = [group for group in groups if group] or None
        if parent.config.language_groups and not fields["language_groups"]:
            fields["language_groups"] = [targets]
    model = MlmtForConditionalGeneration(MlmtConfig(**fields))
    copy_weights(parent, model, SIDES[load])
    model.generation_config = parent.generation_config
    if freeze == "old":
        train_only_newest(model)
    for side in SIDES.get(freeze, ()):
        getattr(model, side).requires_grad_(False)
    return model
