"""Building a new decoder on the first layers of a text encoder."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from hf_mlmt.checkpoints.building import NOT_COPIED_TO_CONFIG, empty_model, random_model
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.text_encoder.targets import UsedSubwords, two_sided_tokenizer
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.lengths import length_batches
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.shapes import STACK_FIELDS
from hf_mlmt.settings.languages import tag
from hf_mlmt.settings.model import ModelSettings

SENTENCES_PER_TABLE = 20_000  # from which the target vocabulary is chosen
MEASURED_SENTENCES = 128  # whose states give each feature's mean and deviation
MEASURED_TOKENS_PER_BATCH = 1024
START_SIZE = 0.8  # the mean length of a target subword's first vector
LEAST_DEVIATION = 1e-3


def with_new_decoder(encoder: Checkpoint, settings: ModelSettings, train: Split) -> Checkpoint:
    """Return a model that translates the split's pairs once it is trained. It shares the text encoder's weights.

    Args:
        encoder: A text encoder, which has no decoder.
        settings: Resolved ones. They give the layers of the encoder that are kept, and the decoder's shape.
    """
    sentences = train.by_language(most=SENTENCES_PER_TABLE)
    targets = list(dict.fromkeys(pair.tgt for pair in train.pairs))
    used = UsedSubwords.of(encoder.tokenizer, (text for target in targets for text in sentences[target]))
    tokenizer = two_sided_tokenizer(encoder.tokenizer, used, list(map(tag, targets)), settings.vocab_size or 0)
    special_ids = {name: getattr(tokenizer, name) for name in ("pad_token_id", "bos_token_id", "eos_token_id")}
    config = _config_on(
        encoder.config,
        settings,
        vocab_size=len(tokenizer),
        language_tags={target: tokenizer.convert_tokens_to_ids(tag(target)) for target in targets},
        decoder_start_token_id=tokenizer.bos_token_id,
        **special_ids,
    )
    model = _with_weights(config, encoder.model)
    subwords = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    _start_embedding(model, *used.vectors(subwords, encoder.model.get_input_embeddings().weight))
    # The encoder's name leads to its licence.
    model.name_or_path = model.config.name_or_path = tokenizer.name_or_path = encoder.config.name_or_path
    checkpoint = Checkpoint(model, tokenizer)
    _standardize(checkpoint, {pair.src: sentences[pair.src] for pair in train.pairs})
    return checkpoint


def _config_on(encoder: MlmtConfig, settings: ModelSettings, **vocabulary: Any) -> MlmtConfig:
    if (settings.encoder_layers or 0) > encoder.encoder_layers:
        raise UserError(
            f"model.encoder_layers={settings.encoder_layers} is more than the {encoder.encoder_layers} layers of the "
            "text encoder."
        )
    shape = encoder.stack("encoder")
    values = settings.model_dump(exclude_none=True, exclude=NOT_COPIED_TO_CONFIG) | vocabulary
    values |= {
        "encoder_family": encoder.family,
        "naming": "target_token",
        "language_groups": settings.groups,
        "encoder_stack": {name: getattr(shape, name) for name in STACK_FIELDS} | {"vocab_size": encoder.vocab_size},
        "encoder_attention_heads": encoder.encoder_attention_heads,
        "encoder_ffn_dim": encoder.encoder_ffn_dim,
        "share_encoder_decoder_embeddings": False,
        "max_position_embeddings": encoder.max_position_embeddings,
        "norm_eps": encoder.norm_eps,  # CTranslate2 has one for both stacks.
    }
    return MlmtConfig(**values)


def _with_weights(config: MlmtConfig, encoder: MlmtForConditionalGeneration) -> MlmtForConditionalGeneration:
    """Build a model with the text encoder's own tensors and a random decoder."""
    # Only the decoder of this model is used, so its encoder is given next to no weights.
    small_stack = (config.encoder_stack or {}) | {"vocab_size": 1, "head_dim": 1}
    donor = random_model(config.changed(encoder_stack=small_stack, encoder_ffn_dim=1))
    pretrained = encoder.state_dict()
    model = empty_model(config)
    weights = {}
    for name, weight in donor.state_dict().items():
        # A copy that a group of targets owns starts as the one module that the text encoder has.
        first_copy = re.sub(r"(?<!layers)\.\d+(?=\.)", ".0", name)
        if first_copy in pretrained:
            weight = pretrained[name] if name == first_copy else pretrained[first_copy].clone()
        weights[name] = weight
    model.load_state_dict(weights, assign=True)
    return model.train()


@torch.no_grad()
def _start_embedding(model: MlmtForConditionalGeneration, ids: Tensor, vectors: Tensor) -> None:
    """Give these target subwords the principal components of the encoder's vectors for them."""
    centered = (vectors - vectors.mean(0)).double()
    _, directions = torch.linalg.eigh(centered.T @ centered)
    for table in model.decoder.embedding or ():
        weight = table.get_parameter("weight")
        components = centered @ directions[:, -weight.shape[1] :]
        weight[ids, : components.shape[1]] = (components * START_SIZE / (weight.shape[1] ** 0.5 * components.std())).to(
            weight.dtype
        )


@torch.no_grad()
def _standardize(checkpoint: Checkpoint, sources: Mapping[str, Sequence[str]]) -> None:
    """Measure each feature of the encoder's states on some sentences of every source language."""
    encoder = checkpoint.model.encoder
    texts = []
    for sentences in sources.values():
        count = min(len(sentences), max(1, MEASURED_SENTENCES // len(sources)))
        texts += [sentences[position] for position in spread(len(sentences), count)]
    longest = checkpoint.config.max_position_embeddings
    rows = checkpoint.tokenizer(texts, truncation=True, max_length=longest)["input_ids"]
    states = []
    with torch.inference_mode():
        for batch in length_batches(list(map(len, rows)), MEASURED_TOKENS_PER_BATCH):
            inputs = checkpoint.tokenizer.pad({"input_ids": [rows[row] for row in batch]}, return_tensors="pt")
            encoded = encoder.eval()(**inputs, language_ids=torch.zeros(len(batch), dtype=torch.long))
            states.append(encoded.last_hidden_state[inputs["attention_mask"].bool()])
    encoder.train()
    deviation, mean = torch.std_mean(torch.cat(states), dim=0)
    measured = {"mean": mean, "deviation": deviation.clamp(min=LEAST_DEVIATION)}
    encoder.get_submodule("standardization.0").load_state_dict(measured)
