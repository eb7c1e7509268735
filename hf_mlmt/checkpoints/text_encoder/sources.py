"""The source vocabulary, which is the text encoder's own: how well it suits a language, and fitting it to some."""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import regex
import torch
from transformers import PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.vocabulary.growing import grown
from hf_mlmt.checkpoints.vocabulary.losses import FEWEST_USES, with_subwords
from hf_mlmt.checkpoints.vocabulary.subwords import CONTINUATION, algorithm_of, normalized
from hf_mlmt.checkpoints.vocabulary.texts import Text
from hf_mlmt.checkpoints.vocabulary.trimming import trimmed
from hf_mlmt.data.sampling import spread
from hf_mlmt.model.text.sides import source_side

SentencesByLanguage = Mapping[str, Sequence[str]]

SENTENCES_PER_TABLE = 20_000  # are enough to find a language's characters and subwords
JUDGED_SENTENCES = 500
MOST_UNKNOWN_SHARE = 0.01
# Subwords are too short only by both measures. Plain English has short words, and Turkish has long ones in many parts.
FEWEST_BYTES_OF_LETTERS = 3.5
MOST_SUBWORDS_PER_WORD = 1.4
# The noise in a new vector, relative to the spread of the old ones. A frozen table could not tell them apart later.
CHARACTER_NOISE = 0.7
SUBWORD_NOISE = 0.1  # It is the mean of its parts, whose order is all that is lost.
_MEASURED_VECTORS = 4096
_WORD = regex.compile(r"[\p{L}\p{M}]+")
# Emoji and other symbols stay unknown, so that the engine keeps them from the model and puts them back.
_PART_OF_SPELLING = regex.compile(r"(?![\ufe00-\ufe0f\u20e3])[\p{L}\p{M}\p{Nd}\p{P}]")


class Reading(NamedTuple):
    """How a tokenizer splits a language's words, which are its runs of letters."""

    unknown_share: float  # of the words
    bytes_per_subword: float
    subwords_per_word: float

    @staticmethod
    def of(tokenizer: PreTrainedTokenizerBase, sentences: Sequence[str]) -> "Reading":
        """Measure it on a sample of the sentences."""
        source = source_side(tokenizer)
        positions = spread(len(sentences), min(len(sentences), JUDGED_SENTENCES))
        words = Counter(word for position in positions for word in _WORD.findall(sentences[position]))
        encodings = source.backend_tokenizer.encode_batch([f" {word}" for word in words], add_special_tokens=False)
        unknown_id = source.unk_token_id
        unknown = 0
        subwords = 0
        size = 0
        for (word, count), encoding in zip(words.items(), encodings, strict=True):
            unknown += count * (unknown_id in encoding.ids)
            subwords += count * len(encoding.ids)
            size += count * len(word.encode())
        word_count = max(1, words.total())
        return Reading(unknown / word_count, size / max(1, subwords), subwords / word_count)

    @property
    def is_bad(self) -> bool:
        """Whether words are often lost, or are cut into fragments."""
        is_short = self.bytes_per_subword < FEWEST_BYTES_OF_LETTERS
        return self.unknown_share > MOST_UNKNOWN_SHARE or (is_short and self.subwords_per_word > MOST_SUBWORDS_PER_WORD)


def badly_read(tokenizer: PreTrainedTokenizerBase, sentences_by_language: SentencesByLanguage) -> list[str]:
    """List the languages whose words a text encoder's tokenizer often loses, or cuts into very short subwords."""
    return [language for language, texts in sentences_by_language.items() if Reading.of(tokenizer, texts).is_bad]


def with_source_subwords(
    checkpoint: Checkpoint, sentences_by_language: SentencesByLanguage, longer: bool
) -> Checkpoint:
    """Give a text encoder, with or without a decoder, the characters that it lacks. The model is changed in place.

    Args:
        sentences_by_language: A sample of each language. The characters that one of them often uses are added.
        longer: Whether those of them that are `badly_read` also get longer subwords. The others are split as before.
    """
    encoder = _encoder_of(checkpoint)
    to_grow = badly_read(encoder.tokenizer, sentences_by_language) if longer else []
    missing = set()
    for sentences in sentences_by_language.values():
        missing |= _missing_characters(encoder.tokenizer, sentences)

    old_size = len(encoder.tokenizer)
    encoder = with_subwords(encoder, dict.fromkeys(missing, False))
    _add_noise(encoder, old_size, CHARACTER_NOISE)
    old_size = len(encoder.tokenizer)
    encoder = grown(encoder, _as_sources(sentences_by_language), to_grow, fewest_bytes=math.inf)
    _add_noise(encoder, old_size, SUBWORD_NOISE)
    return _with_encoder(checkpoint, encoder)


def with_trimmed_sources(
    checkpoint: Checkpoint, sentences_by_language: SentencesByLanguage, common_share: float = 1.0
) -> Checkpoint:
    """Drop the encoder's subwords that these languages do not use, in place. The sentences are split as before."""
    return _with_encoder(checkpoint, trimmed(_encoder_of(checkpoint), _as_sources(sentences_by_language), common_share))


def _encoder_of(checkpoint: Checkpoint) -> Checkpoint:
    """Return the model with only its encoder's tokenizer. That is how `remap` is told which vocabulary to change."""
    return checkpoint._replace(tokenizer=source_side(checkpoint.tokenizer))


def _with_encoder(checkpoint: Checkpoint, encoder: Checkpoint) -> Checkpoint:
    if checkpoint.config.lacks_decoder:
        return encoder
    tokenizer = copy.copy(checkpoint.tokenizer)
    tokenizer.source = encoder.tokenizer
    return encoder._replace(tokenizer=tokenizer)


def _as_sources(sentences_by_language: SentencesByLanguage) -> list[Text]:
    return [Text(language, False, sentences) for language, sentences in sentences_by_language.items()]


def _missing_characters(tokenizer: PreTrainedTokenizerBase, sentences: Sequence[str]) -> set[str]:
    """Return the subwords of one character that the sentences often need, and that the tokenizer lacks."""
    typed: Counter[str] = Counter()
    for sentence in sentences:
        typed.update(sentence)
    counts: Counter[str] = Counter()
    for character, count in typed.items():
        counts.update(dict.fromkeys(normalized(tokenizer, character), count))

    is_wordpiece = algorithm_of(tokenizer) == "wordpiece"
    needed = set()
    for character, count in counts.items():
        if count >= FEWEST_USES and _PART_OF_SPELLING.match(character):
            needed.add(character)
            if is_wordpiece and _can_continue_word(tokenizer, character):
                needed.add(CONTINUATION + character)
    return {subword for subword in needed if tokenizer.backend_tokenizer.token_to_id(subword) is None}


def _can_continue_word(tokenizer: PreTrainedTokenizerBase, character: str) -> bool:
    """BERT makes a word of each punctuation mark and of each Chinese character."""
    backend = tokenizer.backend_tokenizer
    text = f"a{character}"
    if backend.normalizer:
        text = backend.normalizer.normalize_str(text)
    return len(backend.pre_tokenizer.pre_tokenize_str(text)) == 1


@torch.no_grad()
def _add_noise(encoder: Checkpoint, first_new_id: int, share: float) -> None:
    """Make the new subwords' vectors distinct, in the same way in every process."""
    count = len(encoder.tokenizer) - first_new_id
    if not count:
        return
    for table in encoder.model.encoder.embedding:
        weight = table.get_parameter("weight")
        deviation = weight[: first_new_id : 1 + first_new_id // _MEASURED_VECTORS].std(0)
        noise = torch.randn(count, weight.shape[1], generator=torch.Generator().manual_seed(first_new_id))
        weight[first_new_id:] += share * deviation * noise.to(weight)
