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
from hf_mlmt.model.decoding.batches import decode
from hf_mlmt.model.decoding.forcing import attention_of, log_probabilities_of
from hf_mlmt.model.decoding.hypotheses import Source
from hf_mlmt.model.decoding.overflow import refuse_overflow
from hf_mlmt.model.engine import Engine
from hf_mlmt.model.modeling import HEAD_MASKS
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.ids import encode_texts, tokenizer_into
from hf_mlmt.model.text.segments import Segment
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.precision import asked_dtype, automatic_dtype, moving_weights

# These are the kinds of attention.
KINDS = ("encoder", "decoder_self", "cross")
# Gates multiply the outputs of heads. Each kind of attention has a tensor `[layers, heads]` or `[layers, rows, heads]`.
Gates = Mapping[str, Tensor]


def head_masks(gates: Gates | None) -> dict[str, Tensor]:
    """Return gates as keyword arguments of the model."""
    if not gates:
        return {}
    return {argument: gates[kind] for argument, kind in zip(HEAD_MASKS, KINDS, strict=True)}


def segments_of(pair: Pair, texts: Sequence[str]) -> list[Segment]:
    """Return a pair's source sentences as an engine takes them."""
    unit = f"{pair}, sentence"
    return [Segment(text, pair.tgt, Place(unit, number), pair.src) for number, text in enumerate(texts, 1)]


@dataclass(frozen=True)
class _EngineWithPrefix(Engine):
    """An engine that writes the user's own prefix before each source."""

    template: str = ""

    def with_marks(self, segments: Sequence[Segment], rows: Sequence[list[int]]) -> list[Source]:
        texts = []
        for segment in segments:
            pair = Pair(str(segment.source), str(segment.language))
            texts.append(prefix_text(self.template, pair) + segment.text)
        sources = super().with_marks(segments, self.encode(texts))
        if self.config.names_target_in_decoder or not texts:
            return sources
        # The user's prefix replaces the model's own tag or prefix.
        rows = self.tokenizer(texts, verbose=False)["input_ids"]
        return [Source(ids, source.language_id) for ids, source in zip(rows, sources, strict=True)]


@dataclass(frozen=True)
class Translator:
    """A model that translates and encodes the sentences of a pair.

    Attributes:
        checkpoint: The model and its tokenizer.
        prefix: A template for text that replaces the model's own tag or prefix.
    """

    checkpoint: Checkpoint
    prefix: str | None = None

    def __post_init__(self) -> None:
        if self.prefix is not None and self.checkpoint.config.family is None:
            raise UserError("A prefix is for pretrained models: one that hf_mlmt made is told its language by a tag.")

    @staticmethod
    def load(name: str, device: torch.device, prefix: str | None = None, precision: str = "float32") -> "Translator":
        """Open a folder or a Hub id on a device. The precision `auto` is that of `automatic_dtype`."""
        dtype = asked_dtype(precision)
        checkpoint = open_model(name)
        refuse_overflow(checkpoint.config, dtype)
        dtype = dtype or automatic_dtype(checkpoint.config, device)
        with moving_weights(dtype):
            checkpoint.model.to(device, dtype)
        return Translator(checkpoint, prefix)

    def head_shapes(self) -> dict[str, tuple[int, int]]:
        """Return the numbers of layers and of heads, for each kind of attention."""
        config = self.checkpoint.config
        if config.is_recurrent:
            raise UserError("The GNMT baseline has no attention heads to analyse.")
        encoder = (config.encoder_layers, config.encoder_attention_heads)
        decoder = (config.decoder_layers, config.decoder_attention_heads)
        return {"encoder": encoder, "decoder_self": decoder, "cross": decoder}

    def prepare_for(self, pairs: Sequence[Pair]) -> None:
        """Make sure that the model can be told these pairs, or fail now on a language that it lacks."""
        add_prefixes(self.checkpoint, pairs)
        for pair in pairs:
            pivot = self.checkpoint.config.pivot_for(*pair)
            self.sources(Pair(pair.src, pivot or pair.tgt), ["."])

    def engine(self, **generate: Any) -> Engine:
        """Return an engine that translates with these arguments of `generate`."""
        model, tokenizer = self.checkpoint
        network = (model.config, tokenizer, partial(decode, model, **generate), attention_of(model))
        if self.prefix is None:
            return Engine(*network, log_probabilities_of(model))
        return _EngineWithPrefix(*network, log_probabilities_of(model), template=self.prefix)

    def sources(self, pair: Pair, texts: Sequence[str]) -> list[Source]:
        """Return sentences as the encoder takes them."""
        return self.engine().sources(segments_of(pair, texts))

    def examples(self, pair: Pair, sources: Sequence[str], targets: Sequence[str]) -> list[Example]:
        """Return sentence pairs as the model is trained on them."""
        config = self.checkpoint.config
        marks = config.marks(pair.src, pair.tgt)
        tokenizer = tokenizer_into(pair.tgt, self.checkpoint.tokenizer, config)
        target_rows = encode_texts(tokenizer, config, targets, are_targets=True)
        examples = []
        for source, target_ids in zip(self.sources(pair, sources), target_rows, strict=True):
            examples.append(Example(source.ids, marks.target(target_ids), source.language_id))
        return examples

    def translate(
        self, pair: Pair, texts: Sequence[str], beams: int, gates: Gates | None = None, batch_size: int | None = None
    ) -> list[str]:
        """Translate each text as one segment."""
        engine = self.engine(num_beams=beams, batch_size=batch_size, **head_masks(gates))
        return [translations[0].text for translations in engine.translate(segments_of(pair, texts))]
