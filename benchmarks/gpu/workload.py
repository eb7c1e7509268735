"""Random models, and sentences of random subwords with the lengths of TED's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import M2M100Config, M2M100ForConditionalGeneration, TokenizersBackend

from benchmarks.common.measuring import DEVICE
from benchmarks.common.stock import marian_like
from benchmarks.common.workload import PAD_ID
from benchmarks.gpu.rows import Row, Settings
from hf_mlmt.data.batching.encoded import Example
from hf_mlmt.data.vocabulary import BOS, EOS, PAD, SPECIAL_TOKENS, UNK
from hf_mlmt.hardware import quickest_precision
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.defaults.size import shape_of
from hf_mlmt.settings.languages import tag

PRECISION = quickest_precision(DEVICE)
PAIR = "en:de"
EOS_ID = SPECIAL_TOKENS.index(EOS)
FIRST_LANGUAGE_ID = len(SPECIAL_TOKENS)
LABEL_SMOOTHING = 0.1
LONGEST_SENTENCE = 96


def _shape(width: int, layers: int, heads: int, vocab_size: int) -> dict[str, int]:
    shape = {"d_model": width, "vocab_size": vocab_size}
    for side in ("encoder", "decoder"):
        shape |= {f"{side}_layers": layers, f"{side}_attention_heads": heads, f"{side}_ffn_dim": 4 * width}
    return shape


SHAPES = {
    "small": shape_of("small") | {"vocab_size": 32_000},
    "base": shape_of("base") | {"vocab_size": 32_000},
    "600m": _shape(1024, 12, 16, 256_206),
}
TINY_SHAPE = _shape(16, 1, 2, 200)


@dataclass(frozen=True)
class Workload:
    row: Row
    settings: Settings

    @property
    def is_nllb(self) -> bool:
        return self.row.job.endswith("600m")

    @property
    def shape(self) -> dict[str, Any]:
        return TINY_SHAPE if self.settings.is_tiny else SHAPES[self.row.job.rpartition("-")[2]]

    @property
    def compile_backend(self) -> str:
        """Inductor takes minutes on a CPU, so a trial of the code only traces."""
        return "aot_eager" if self.settings.is_tiny and DEVICE.type == "cpu" else "inductor"

    @property
    def languages(self) -> list[str]:
        return ["eng_Latn", "deu_Latn"] if self.is_nllb else [tag("de")]

    @cached_property
    def tokenizer(self) -> Any:
        """A tokenizer whose subwords are invented words."""
        reserved = [*SPECIAL_TOKENS, *self.languages]
        letters = str.maketrans("0123456789", "aeioukltnr")
        words = [f"w{number}".translate(letters) for number in range(len(reserved), self.shape["vocab_size"])]
        backend = Tokenizer(models.WordLevel({word: number for number, word in enumerate(reserved + words)}, UNK))
        backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        backend.post_processor = processors.TemplateProcessing(f"$A {EOS}", special_tokens=[(EOS, EOS_ID)])
        specials = {"pad_token": PAD, "unk_token": UNK, "bos_token": BOS, "eos_token": EOS}
        return TokenizersBackend(tokenizer_object=backend, extra_special_tokens=self.languages, **specials)

    def config(self) -> MlmtConfig:
        """Return the config of a new model of this shape."""
        return MlmtConfig(**self.shape, language_tags={"de": FIRST_LANGUAGE_ID})

    def stock_model(self) -> Any:
        """Return a Marian or an NLLB with random weights, on the device."""
        torch.manual_seed(0)
        with DEVICE:
            if not self.is_nllb:
                return marian_like(self.config())
            fields: dict[str, Any] = {"pad_token_id": PAD_ID, "eos_token_id": EOS_ID, "decoder_start_token_id": EOS_ID}
            fields |= self.shape
            config = M2M100Config(
                **fields, bos_token_id=SPECIAL_TOKENS.index(BOS), encoder_layerdrop=0.0, decoder_layerdrop=0.0
            )
            return M2M100ForConditionalGeneration(config)

    def examples(self, count: int) -> list[Example]:
        """Return sentence pairs of about 24 subwords a side, with the ids that name their languages."""
        rng = np.random.RandomState(0)
        longest = 8 if self.settings.is_tiny else LONGEST_SENTENCE
        lengths = rng.lognormal(2.95, 0.6, (count, 1)) * rng.lognormal(0, 0.1, (count, 2))
        first_word = FIRST_LANGUAGE_ID + len(self.languages)
        before_target = [FIRST_LANGUAGE_ID + 1] if self.is_nllb else []
        examples = []
        for sides in (lengths * longest / LONGEST_SENTENCE).clip(1, longest).astype(int):
            source, target = (rng.randint(first_word, self.shape["vocab_size"], length).tolist() for length in sides)
            examples.append(Example([FIRST_LANGUAGE_ID, *source, EOS_ID], [*before_target, *target, EOS_ID]))
        return examples

    def texts(self, rows: list[Any]) -> list[str]:
        """Return the text of some sources or targets."""
        return self.tokenizer.batch_decode(rows, skip_special_tokens=True)

    def forward_flops(self, source_tokens: float, target_tokens: float) -> float:
        """Return the operations of a forward pass's products with weights. Attention's scores would add about 1%."""
        width = self.shape["d_model"]
        encoder = self.shape["encoder_layers"] * width * (4 * width + 2 * self.shape["encoder_ffn_dim"])
        keys_and_values = self.shape["decoder_layers"] * 2 * width**2
        decoder = self.shape["decoder_layers"] * width * (6 * width + 2 * self.shape["decoder_ffn_dim"])
        output = width * self.shape["vocab_size"]
        return 2 * (source_tokens * (encoder + keys_and_values) + target_tokens * (decoder + output))


def token_counts(examples: list[Example]) -> tuple[int, int]:
    """Return the number of source tokens, and that of target tokens."""
    return sum(len(example.source) for example in examples), sum(len(example.target) for example in examples)
