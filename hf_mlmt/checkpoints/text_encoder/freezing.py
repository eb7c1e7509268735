"""Which of a text encoder's weights a training leaves as they are."""

from torch import Tensor, nn

from hf_mlmt.errors import UserError
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.network.stacks import Encoder
from hf_mlmt.model.sharing.owned import Owned
from hf_mlmt.model.sharing.routed import Routed


def freeze_layers(model: MlmtForConditionalGeneration, layers: int) -> None:
    """Freeze the encoder's embeddings and its first layers, but not what languages own there. 0 freezes nothing."""
    encoder = model.encoder
    if layers > len(encoder.layers):
        raise UserError(f"training.frozen_layers={layers} is more than the encoder's {len(encoder.layers)} layers.")
    for module in _lower_modules(encoder, layers) if layers else ():
        for weight in set(module.parameters()) - owned_weights(module):
            weight.requires_grad_(False)


def constant_layers(encoder: Encoder) -> int:
    """Return how many of the first layers give states that depend on neither the training nor the languages."""
    layers = len(encoder.layers)
    while layers and not all(map(_is_constant, _lower_modules(encoder, layers))):
        layers -= 1
    return layers


def trained_encoder_weights(model: nn.Module) -> list[Tensor]:
    """List the weights of a model's text encoder that are not frozen. The model may be inside a wrapper."""
    encoders = [module for module in model.modules() if isinstance(module, Encoder) and module.config.has_text_encoder]
    return [weight for encoder in encoders for weight in encoder.parameters() if weight.requires_grad]


def owned_weights(module: nn.Module) -> set[Tensor]:
    """Return the weights that not all languages share."""
    weights: set[Tensor] = set()
    for part in module.modules():
        has_several_copies = isinstance(part, Routed) and len(part) > 1
        if has_several_copies or isinstance(part, Owned):
            weights.update(part.parameters())
    return weights


def _lower_modules(encoder: Encoder, layers: int) -> list[nn.Module]:
    embeddings = [encoder.embedding, encoder.positions, encoder.embedding_norm]
    return [*(module for module in embeddings if module is not None), *list(encoder.layers)[:layers]]


def _is_constant(module: nn.Module) -> bool:
    return not owned_weights(module) and not any(weight.requires_grad for weight in module.parameters())
