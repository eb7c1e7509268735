"""A model with its tokenizer, for one pair at a time: text to ids, and text to text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.languages import add_prefixes
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.checkpoints.prefixes import prefix_text
from hf_mlmt.data.batching.encoded import Example
from hf_mlmt.errors import UserError
from hf_mlmt.model.decoding.batches import Source, decode
from hf_mlmt.model.engine import Engine, attention_of
from hf_mlmt.model.modeling import HEAD_MASKS
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.ids import encode_texts
from hf_mlmt.model.text.segments import Segment
from hf_mlmt.settings.pairs import Pair

KINDS = ("encoder", "decoder_self", "cross")  # of attention
Gates = Mapping[str, Tensor]  # for each kind, [layers, heads] or [layers, rows, heads]


def head_masks(gates: Gates | None) -> dict[str, Tensor]:
    """Return gates as the arguments of the model."""
    return {mask: gates[kind] for mask, kind in zip(HEAD_MASKS, KINDS, strict=True)} if gates else {}


def segments_of(pair: Pair, texts: Sequence[str]) -> list[Segment]:
    """Return a pair's source sentences as an engine takes them."""
    return [Segment(text, pair.tgt, Place(f"{pair}, sentence", n), pair.src) for n, text in enumerate(texts, 1)]


@dataclass(frozen=True)
class _WithPrefix(Engine):
    template: str = ""

    def _with_marks(self, segments: Sequence[Segment], rows: Sequence[list[int]]) -> list[Source]:
        texts = [prefix_text(self.template, Pair(str(one.source), str(one.language))) + one.text for one in segments]
        sources = super()._with_marks(segments, self._encode(texts))
        if self.config.names_target_in_decoder or not texts:
            return sources
        # The text takes the place of the model's own tag or prefix.
        rows = self.tokenizer(texts, verbose=False)["input_ids"]
        return [Source(ids, source.language_id) for ids, source in zip(rows, sources, strict=True)]


@dataclass(frozen=True)
class Translator:
    checkpoint: Checkpoint
    prefix: str | None = None  # a template for text that takes the place of the model's tag or prefix

    def __post_init__(self) -> None:
        if self.prefix is not None and self.checkpoint.config.family is None:
            raise UserError("A prefix is for pretrained models: one that hf_mlmt made is told its language by a tag.")

    @staticmethod
    def load(name: str, device: torch.device, prefix: str | None = None) -> "Translator":
        """Open a folder or a Hub id on a device."""
        checkpoint = open_model(name)
        checkpoint.model.to(device)
        return Translator(checkpoint, prefix)

    def head_shapes(self) -> dict[str, tuple[int, int]]:
        """Return the numbers of layers and of heads, for each kind of attention."""
        config = self.checkpoint.config
        if config.is_recurrent:
            raise UserError("The GNMT baseline has no attention heads to analyse.")
        decoder = config.decoder_layers, config.decoder_attention_heads
        return dict(
            zip(KINDS, [(config.encoder_layers, config.encoder_attention_heads), decoder, decoder], strict=True)
        )

    def prepare_for(self, pairs: Sequence[Pair]) -> None:
        """Make sure that the model can be told these pairs, or fail now on a language that it lacks."""
        add_prefixes(self.checkpoint, pairs)
        for pair in pairs:
            self.sources(pair, ["."])

    def engine(self, **generate: Any) -> Engine:
        """Return what translates segments with these arguments of `generate`."""
        model, tokenizer = self.checkpoint
        parts = model.config, tokenizer, partial(decode, model, **generate), attention_of(model)
        return Engine(*parts) if self.prefix is None else _WithPrefix(*parts, template=self.prefix)

    def sources(self, pair: Pair, texts: Sequence[str]) -> list[Source]:
        """Return sentences as the encoder takes them."""
        return self.engine().sources(segments_of(pair, texts))

    def examples(self, pair: Pair, sources: Sequence[str], targets: Sequence[str]) -> list[Example]:
        """Return sentence pairs as the model is trained on them."""
        config, tokenizer = self.checkpoint.config, self.checkpoint.tokenizer
        labels = map(config.marks(*pair).target, encode_texts(tokenizer, config, targets, are_targets=True))
        return [
            Example(one.ids, ids, one.language_id) for one, ids in zip(self.sources(pair, sources), labels, strict=True)
        ]

    def translate(self, pair: Pair, texts: Sequence[str], beams: int, gates: Gates | None = None) -> list[str]:
        """Translate each text as one segment."""
        engine = self.engine(num_beams=beams, **head_masks(gates))
        return [found[0].text for found in engine.translate(segments_of(pair, texts))]
