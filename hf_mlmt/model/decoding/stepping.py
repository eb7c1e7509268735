"""The decoder, run one token at a time for all beams of a batch of sentences.

A sentence's beams share one row of keys and values. Nothing in it is moved when the beams are chosen again: a mask says
which entries each beam descends from.
"""

from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor
from transformers import Cache

from ..network.layers import Keys
from ..network.stacks import HeadMask
from ..sharing.packing import Layout, lay_out

TIE_BREAK = 1e-3


@dataclass
class _Stored:
    """One layer's keys and values, as `[sentences, heads, entries, width]`, with room for more."""

    room: Tensor  # the keys and the values, stacked
    length: int = 0

    @property
    def keys(self) -> Tensor:
        return self.room[0, :, :, : self.length]

    @property
    def values(self) -> Tensor:
        return self.room[1, :, :, : self.length]


class _SharedCache:
    """Has what attention uses of a Transformers cache."""

    def __init__(self, sentences: int) -> None:
        self.sentences, self.layers = sentences, cast(list[_Stored], [])

    def update(self, key: Tensor, value: Tensor, layer: int) -> tuple[Tensor, Tensor]:
        """Append each beam's key and value to its sentence's row."""
        key, value = (x.unflatten(0, (self.sentences, -1)).transpose(1, 2).flatten(2, 3) for x in (key, value))
        if layer == len(self.layers):
            self.layers.append(_Stored(key.new_empty(2, *key.shape)))
        stored = self.layers[layer]
        start, end = stored.length, stored.length + key.shape[2]
        if end > stored.room.shape[3]:
            larger = key.new_empty(2, *key.shape[:2], 2 * end + 8 * key.shape[2], key.shape[3])
            larger[:, :, :, :start] = stored.room[:, :, :, :start]
            stored.room = larger
        stored.room[0, :, :, start:end], stored.room[1, :, :, start:end], stored.length = key, value, end
        return stored.keys, stored.values

    def shrink(self, sentences: int, emptied: Tensor, moved: Tensor) -> None:
        """Move some rows into those that were emptied, and forget the rows from `sentences` on."""
        self.sentences = sentences
        for stored in self.layers:
            stored.room[:, emptied, :, : stored.length] = stored.room[:, moved, :, : stored.length]
            stored.room = stored.room[:, :sentences]


class DecoderSteps:
    """All sentences of the batch belong to one language group."""

    def __init__(self, model: Any, encoded: Tensor, mask: Tensor, group: int, gates: tuple[HeadMask, HeadMask]) -> None:
        self.model, self.group, self.gates = model, group, gates
        self._own, self._cross = _SharedCache(len(encoded)), _SharedCache(len(encoded))
        self._embedding, self._projection = model.target_embedding().of(group), model.output_projection().of(group)
        self._bias, self.vocabulary = model.decoder.output.of(group)(), model.output_size(group)
        layout = replace(lay_out(encoded.shape, mask.bool(), None), groups=(group,))
        hidden = mask[:, None, None].to(encoded.dtype).log()
        self._source = Keys(layout.pack(encoded), layout, hidden, cast(Cache, self._cross), few_queries=True)
        self._ancestry = encoded.new_zeros(len(encoded), 1, 0)  # [sentences, beams, entries]; -inf hides an entry
        self._positions = mask.new_zeros(0)  # of the entries
        self._steps = 0

    def advance(self, tokens: Tensor, parents: Tensor) -> Tensor:
        """Give each beam its next token, and return the last hidden states as `[sentences * beams, d]`.

        Both arguments are `[sentences, beams]`. `parents` has the beam of the last step that each goes on from.
        """
        (sentences, beams), past = tokens.shape, self._ancestry
        itself = torch.eye(beams, dtype=past.dtype, device=past.device).log().expand(sentences, -1, -1)
        self._ancestry = torch.cat([past.gather(1, parents[:, :, None].expand(-1, -1, past.shape[2])), itself], dim=2)
        self._positions = torch.cat([self._positions, self._positions.new_full([beams], self._steps)])
        layout = Layout(tokens.numel(), 1, None, (self.group,), (tokens.numel(),))
        own = Keys(None, layout, self._ancestry[:, None], cast(Cache, self._own), few_queries=True)
        embedded = self._embedding(tokens.flatten())
        hidden = self.model.decoder.step(embedded, self._steps, own, self._positions, self._source, self.gates)
        self._source, self._steps = replace(self._source, packed=None), self._steps + 1
        return hidden * self.model.config.d_model**-0.5 if self.model.config.scale_output else hidden

    def logits(self, hidden: Tensor) -> Tensor:
        """Return the logits of the pieces that the group can write."""
        logits = self._projection(hidden, self._bias)[:, : self.vocabulary].float()
        if untrained := self.model.config.untrained_pieces:  # one may still equal the piece that it was made from
            logits[:, slice(*untrained)] -= TIE_BREAK
        return logits

    def keep(self, wanted: Tensor) -> Tensor:
        """Drop the sentences that are not marked, and return the former row of each of the others."""
        count = int(wanted.sum())
        emptied, moved = (~wanted[:count]).nonzero()[:, 0], count + wanted[count:].nonzero()[:, 0]
        rows = torch.arange(count, device=wanted.device).index_copy_(0, emptied, moved)
        for cache in (self._own, self._cross):
            cache.shrink(count, emptied, moved)
        self._ancestry = self._ancestry[rows]
        self._source = replace(self._source, mask=cast(Tensor, self._source.mask)[rows])
        return rows
