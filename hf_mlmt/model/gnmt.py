"""The recurrent baseline of Sachan and Neubig: stacked LSTMs with residual connections and attention (Wu et al., 2016).

The bottom decoder layer does not see the last context, so that each layer runs over a whole sentence at once.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import DynamicCache, EncoderDecoderCache
from transformers import initialization as init
from transformers.modeling_outputs import Seq2SeqLMOutput

from .base import MlmtPreTrainedModel
from .config import MlmtConfig
from .errors import UserError
from .generation import MlmtGenerationMixin
from .network.dropout import dropout
from .network.loss import summed_loss
from .network.modules import OutputBias
from .network.routing import routes_by_input
from .network.stacks import EncoderOutput
from .sharing.packing import IGNORE, upload
from .sharing.routed import Routed

States = list[tuple[Tensor, Tensor]]  # each decoder layer's h and c, as [1, rows, d]


class GnmtConfig(MlmtConfig):
    """Uses the width, the depths, the dropout and the languages. `sharing` is `none` or `full`."""

    model_type = "mlmt_gnmt"
    is_recurrent = True

    def _check(self) -> None:
        if self.sharing not in ("none", "full"):
            raise UserError(f"GNMT shares everything or nothing: model.sharing is full or none, not {self.sharing}.")
        if self.plan:
            raise UserError("GNMT shares everything or nothing, so it takes no model.plan.")
        if self.encoder_stack or self.decoder_stack:
            raise UserError("GNMT has one width and one vocabulary, so it takes no encoder_stack or decoder_stack.")
        super()._check()


class Network(nn.Module):
    """A whole model, for one group of languages."""

    def __init__(self, config: GnmtConfig) -> None:
        super().__init__()
        self.config = config
        width = config.d_model
        lstm = partial(nn.LSTM, hidden_size=width, batch_first=True)
        self.embedding = nn.Embedding(config.vocab_size, width)
        self.output = OutputBias(config.vocab_size)
        self.rightwards = lstm(width)
        self.leftwards = lstm(width)
        self.join = nn.Linear(2 * width, width)
        self.encoder = nn.ModuleList(lstm(width) for _ in range(config.encoder_layers - 1))
        # The decoder's upper layers take the context too.
        self.decoder = nn.ModuleList(lstm(2 * width if layer else width) for layer in range(config.decoder_layers))
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.energy = nn.Linear(width, 1)
        self.mix = nn.Linear(2 * width, width)

    def encode(self, ids: Tensor, keep: Tensor) -> Tensor:
        """Return the source's states. `keep` is false for padding."""
        x = self._embed(ids)
        places = torch.arange(ids.shape[1], device=ids.device)
        # This index reverses each row's tokens and leaves its padding at the end.
        mirror = places.where(~keep, keep.sum(1, True) - 1 - places)[:, :, None].expand_as(x)
        leftwards = self.leftwards(x.gather(1, mirror))[0].gather(1, mirror)
        x = self.join(torch.cat([self.rightwards(x)[0], leftwards], dim=2))
        for layer in self.encoder:
            x = x + layer(self._dropped(x))[0]
        return x

    def decode(self, ids: Tensor, source: Tensor, keep: Tensor, before: States | None) -> tuple[Tensor, States]:
        """Return the target's last states, and the LSTMs' states to go on from."""
        bottom, *upper = self.decoder
        x, state = bottom(self._embed(ids), before[0] if before else None)
        after = [state]
        energies = self.energy(torch.tanh(self.query(x)[:, :, None] + self.key(source)[:, None])).squeeze(3)
        attention = energies.masked_fill(~keep[:, None], -torch.inf).softmax(2)  # [rows, target, source]
        context = attention.to(source.dtype) @ source
        for number, layer in enumerate(upper, 1):
            output, state = layer(self._dropped(torch.cat([x, context], dim=2)), before[number] if before else None)
            x = x + output
            after.append(state)
        return self.mix(self._dropped(torch.cat([x, context], dim=2))), after

    def _embed(self, ids: Tensor) -> Tensor:
        return self._dropped(self.embedding(ids) * self.config.d_model**0.5)

    def _dropped(self, x: Tensor) -> Tensor:
        return dropout(x, self.config.dropout, self.training)


class Networks(nn.Module):
    """The encoder, as `generate` sees it."""

    main_input_name = "input_ids"

    def __init__(self, config: GnmtConfig) -> None:
        super().__init__()
        self.config = config
        self.copies = Routed(config.sharing_plan().owners("output"), partial(Network, config))

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: object) -> EncoderOutput:
        routes = routes_by_input(self.config, input_ids, None)
        keep = _keep(attention_mask, input_ids)
        parts = [(rows, network.encode(input_ids[rows], keep[rows])) for network, rows in self.copies_in_use(routes)]
        return EncoderOutput(last_hidden_state=_in_order(parts), row_routes=routes)

    def copies_in_use(self, routes: Tensor | None) -> Iterator[tuple[Network, Tensor | slice]]:
        """Yield each copy in use, with its rows."""
        if routes is None:
            yield self.copies.of(0), slice(None)
            return
        for route in routes.unique().tolist():
            yield self.copies.of(route), (routes == route).nonzero()[:, 0]


class GnmtForConditionalGeneration(MlmtPreTrainedModel, MlmtGenerationMixin):
    config_class = GnmtConfig

    def __init__(self, config: GnmtConfig) -> None:
        super().__init__(config)
        self.encoder = Networks(config)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        for name, weight in module.named_parameters(recurse=False):
            if name.startswith("bias"):
                init.zeros_(weight)
            else:
                init.normal_(weight, std=weight.shape[1] ** -0.5)

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Embedding:
        """Refuse, since the inherited method would resize one copy and no output bias."""
        raise UserError("The vocabulary of the GNMT baseline cannot be resized.")

    def output_biases(self) -> list[Tensor]:
        """List each group's output bias."""
        return [bias for name, bias in self.named_parameters() if name.endswith(".output.bias")]

    def packed_inputs(self, **batch: Tensor) -> dict[str, Any]:
        """Turn a batch on the host into arguments with which `forward` gives the loss."""
        return {**{name: upload(tensor, self.device) for name, tensor in batch.items()}, "loss_only": True}

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        labels: Tensor | None = None,
        encoder_outputs: EncoderOutput | None = None,
        cache: EncoderDecoderCache | None = None,
        use_cache: bool | None = None,
        num_items_in_batch: Tensor | int | None = None,
        loss_only: bool = False,
        language_ids: Tensor | None = None,
        return_dict: bool | None = None,
        **options: Any,
    ) -> Any:
        """Run the model. The arguments and the result are those of `MlmtForConditionalGeneration`."""
        smoothing = options.get("label_smoothing", 0.0)
        samples = options.get("softmax_samples", 0) if self.training else 0
        encoded = self.encoder(input_ids, attention_mask) if encoder_outputs is None else encoder_outputs
        source = encoded[0]
        ids = decoder_input_ids
        if ids is None:
            if labels is None:
                raise UserError("Pass labels or decoder_input_ids.")
            ids = self.prepare_decoder_input_ids_from_labels(labels)
        if use_cache and cache is None and labels is None:
            cache = EncoderDecoderCache(DynamicCache(), DynamicCache())

        keep = _keep(attention_mask, source[:, :, 0])
        logits = []
        states = []
        losses = []
        for network, rows in self.encoder.copies_in_use(encoded.row_routes):
            hidden, after = network.decode(ids[rows], source[rows], keep[rows], _recall(cache, rows))
            weight = network.embedding.weight
            bias = network.output.bias
            states.append((rows, torch.stack([torch.cat(state) for state in after]).movedim(2, 0)))
            if not loss_only:
                logits.append((rows, F.linear(hidden, weight, bias)))
            if labels is not None:
                gold = labels[rows].flatten()
                losses.append(summed_loss(hidden.flatten(0, 1), weight, bias, gold, smoothing, samples=samples))

        if cache is not None:
            _remember(cache, _in_order(states), ids.shape[1])
        loss = None
        if labels is not None:
            tokens = (labels != IGNORE).sum() if num_items_in_batch is None else num_items_in_batch
            loss = sum(losses) / tokens
        outputs: dict[str, Any] = {"loss": loss, "logits": _in_order(logits) if logits else None, "cache": cache}
        output = Seq2SeqLMOutput(**outputs)
        return output.to_tuple() if return_dict is False else output


def _keep(mask: Tensor | None, like: Tensor) -> Tensor:
    return torch.ones_like(like, dtype=torch.bool) if mask is None else mask.bool()


def _in_order(parts: list[tuple[Tensor | slice, Tensor]]) -> Tensor:
    """Join the copies' results, each given with its rows, in the order of the batch."""
    rows, values = zip(*parts, strict=True)
    return values[0] if len(parts) == 1 else torch.cat(values)[torch.cat(rows).argsort()]


# The states are stored as keys and values, which beam search knows how to reorder.


def _remember(cache: EncoderDecoderCache, states: Tensor, length: int) -> None:
    """`states` is `[rows, layers, 2, d]`."""
    for layer, state in enumerate(states.unbind(1)):
        h, c = state[:, :, None, None].expand(-1, -1, 1, length, -1).unbind(1)
        cache.self_attention_cache.update(h, c, layer)


def _recall(cache: Any, rows: Tensor | slice) -> States | None:
    if cache is None or not cache.get_seq_length():
        return None
    return [
        (layer.keys[rows, 0, -1][None].contiguous(), layer.values[rows, 0, -1][None].contiguous())
        for layer in cache.self_attention_cache.layers
        if layer.get_seq_length()
    ]
