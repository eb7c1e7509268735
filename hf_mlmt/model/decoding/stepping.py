"""The decoder, run one token at a time for all beams of a batch of sentences.

A sentence's beams share one row of keys and values. Nothing in it is moved when the beams are chosen again: a mask says
which entries each beam descends from.
"""

from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor
from transformers import Cache

from ..network.attention import Keys
from ..network.head_masks import HeadMask
from ..sharing.packing import Layout, lay_out

TIE_BREAK = 1e-3  # is taken off the logit of an untrained subword, which may equal the one that it was made from


@dataclass
class _LayerCache:
    """One layer's keys and values, as `[sentences, heads, entries, width]`."""

    kv_buffer: Tensor  # the keys and the values, stacked, with room for more entries
    length: int = 0

    @property
    def keys(self) -> Tensor:
        return self.kv_buffer[0, :, :, : self.length]

    @property
    def values(self) -> Tensor:
        return self.kv_buffer[1, :, :, : self.length]

    def append(self, key: Tensor, value: Tensor) -> None:
        sentences, heads, entries, width = key.shape
        start = self.length
        end = start + entries
        if end > self.kv_buffer.shape[3]:
            larger = key.new_empty(2, sentences, heads, 2 * end + 8 * entries, width)
            larger[:, :, :, :start] = self.kv_buffer[:, :, :, :start]
            self.kv_buffer = larger
        self.kv_buffer[0, :, :, start:end] = key
        self.kv_buffer[1, :, :, start:end] = value
        self.length = end


class _SentenceCache:
    """A cache with one row for all beams of a sentence. It has what attention uses of a Transformers cache."""

    def __init__(self, sentences: int) -> None:
        self.sentences = sentences
        self.layers: list[_LayerCache] = []

    def update(self, key: Tensor, value: Tensor, layer: int) -> tuple[Tensor, Tensor]:
        """Append each beam's key and value to its sentence's row."""
        key = self._by_sentence(key)
        value = self._by_sentence(value)
        if layer == len(self.layers):
            self.layers.append(_LayerCache(key.new_empty(2, *key.shape)))
        stored = self.layers[layer]
        stored.append(key, value)
        return stored.keys, stored.values

    def shrink(self, sentences: int, emptied: Tensor, moved: Tensor) -> None:
        """Move some rows into those that were emptied, and forget the rows from `sentences` on."""
        self.sentences = sentences
        for stored in self.layers:
            stored.kv_buffer[:, emptied, :, : stored.length] = stored.kv_buffer[:, moved, :, : stored.length]
            stored.kv_buffer = stored.kv_buffer[:, :sentences]

    def _by_sentence(self, x: Tensor) -> Tensor:
        """Turn `[sentences * beams, heads, length, width]` into `[sentences, heads, beams * length, width]`."""
        return x.unflatten(0, (self.sentences, -1)).transpose(1, 2).flatten(2, 3)


class DecoderSteps:
    """The decoder's state during a search. All sentences of the batch are for one group of targets."""

    def __init__(
        self,
        model: Any,
        encoded: Tensor,
        mask: Tensor,
        group: int,
        gates: tuple[HeadMask, HeadMask],
    ) -> None:
        self.model = model
        self.group = group
        self.gates = gates
        self.vocab_size: int = model.output_size(group)
        self._embedding = model.target_embedding().of(group)
        self._projection = model.output_projection().of(group)
        self._bias = model.decoder.output.of(group)()
        self._own_cache = _SentenceCache(len(encoded))
        self._cross_cache = _SentenceCache(len(encoded))
        layout = replace(lay_out(encoded.shape, mask.bool(), None), routes=(group,))
        padding_bias = mask[:, None, None].to(encoded.dtype).log()
        cross_cache = cast(Cache, self._cross_cache)
        self._source = Keys(layout.pack(encoded), layout, padding_bias, cross_cache, few_queries=True)
        self._ancestry = encoded.new_zeros(len(encoded), 1, 0)  # [sentences, beams, entries]; -inf hides an entry
        self._positions = mask.new_zeros(0)  # of the entries
        self._steps = 0

    def advance(self, tokens: Tensor, parents: Tensor) -> Tensor:
        """Give each beam its next token, and return the last hidden states as `[sentences * beams, d]`.

        Both arguments are `[sentences, beams]`. `parents` has the beam of the last step that each goes on from.
        """
        sentences, beams = tokens.shape
        past = self._ancestry
        inherited = past.gather(1, parents[:, :, None].expand(-1, -1, past.shape[2]))
        itself = torch.eye(beams, dtype=past.dtype, device=past.device).log().expand(sentences, -1, -1)
        self._ancestry = torch.cat([inherited, itself], dim=2)
        self._positions = torch.cat([self._positions, self._positions.new_full([beams], self._steps)])

        decoder = self.model.decoder
        layout = Layout(tokens.numel(), 1, None, (self.group,), (tokens.numel(),))
        own = Keys(None, layout, self._ancestry[:, None], cast(Cache, self._own_cache), few_queries=True)
        embedded = self._embedding(tokens.flatten())
        hidden = decoder.step(embedded, self._steps, own, self._positions, self._source, self.gates)
        self._source = replace(self._source, packed=None)  # the cache has its keys and values now
        self._steps += 1
        return hidden * decoder.shape.d_model**-0.5 if self.model.config.scale_output else hidden

    def logits(self, hidden: Tensor) -> Tensor:
        """Return the logits of the subwords that the group can write."""
        logits = self._projection(hidden, self._bias)[:, : self.vocab_size].float()
        untrained = self.model.config.untrained_pieces
        if untrained:
            logits[:, slice(*untrained)] -= TIE_BREAK
        return logits

    def keep(self, wanted: Tensor) -> Tensor:
        """Drop the sentences that are not marked, and return the former row of each of the others."""
        count = int(wanted.sum())
        # The last rows fill the gaps, so that most of the cache stays where it is.
        emptied = (~wanted[:count]).nonzero()[:, 0]
        moved = count + wanted[count:].nonzero()[:, 0]
        rows = torch.arange(count, device=wanted.device).index_copy_(0, emptied, moved)
        self._own_cache.shrink(count, emptied, moved)
        self._cross_cache.shrink(count, emptied, moved)
        self._ancestry = self._ancestry[rows]
        self._source = replace(self._source, mask=cast(Tensor, self._source.mask)[rows])
        return rows
