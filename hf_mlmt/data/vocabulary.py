"""Learning one SentencePiece BPE vocabulary for all languages, as a tokenizer that can spell any text."""

import io
import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerBase, TokenizersBackend
from transformers.tokenization_utils_base import generate_merges

from hf_mlmt.data.cache import cache_path
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import tag
from hf_mlmt.settings.ranges import check_range
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.digests import digest

PAD = "<pad>"
UNK = "<unk>"
BOS = "<s>"
EOS = "</s>"
SPECIAL_TOKENS = (PAD, UNK, BOS, EOS)
BYTE_TOKENS = 256
MIN_LEARNED_SUBWORDS = 16
MAX_SENTENCES = 500_000  # The vocabulary is learned from so many sentences,
MAX_CHARACTERS = 2000  # and from so many characters of each.

SPACE_MARK = "\u2581"  # SentencePiece writes a space as this character.
_ESCAPED_SPACE_MARK = "\ufdd0"  # Where a text has that character itself, this noncharacter takes its place.


def train_tokenizer(train: Split, vocab_size: int, temperature: float) -> PreTrainedTokenizerBase:
    """Learn a vocabulary from a split, or take it from the cache. `Corpus.train_tokenizer` explains the arguments."""
    check_range("model.vocab_size", vocab_size)
    check_range("data.temperature", temperature)
    tags = [tag(language) for language in dict.fromkeys(pair.tgt for pair in train.pairs)]
    text_key = [train.fingerprint(), [bitext.sentences.key for bitext in train.bitexts]]
    file = cache_path(f"{digest(text_key, vocab_size, temperature, sentencepiece.__version__)}.spm")
    if not file.exists():
        processor = train_sentencepiece(_sample(train, temperature), vocab_size, tags)
        write_text(file, processor.serialized_model_proto())
    return to_tokenizer(sentencepiece.SentencePieceProcessor(model_proto=file.read_bytes()), tags)


def _sample(train: Split, temperature: float) -> list[str]:
    """Return sentences of each language, in proportion to its size to the power 1 / temperature."""
    used_rows = train.used_rows()
    sizes: dict[str, int] = defaultdict(int)
    for (language, _), mask in used_rows.items():
        sizes[language] += int(mask.sum())
    weights = {language: size ** (1 / temperature) for language, size in sizes.items()}
    sentences_per_weight = min(MAX_SENTENCES, sum(sizes.values())) / sum(weights.values())

    rng = np.random.RandomState(0)
    sample = []
    for (language, sentences), mask in used_rows.items():
        language_count = sentences_per_weight * weights[language]
        table_count = math.ceil(language_count * mask.sum() / max(1, sizes[language]))
        shuffled_rows = rng.permutation(np.flatnonzero(mask))
        rows = np.sort(np.resize(shuffled_rows, table_count))  # The rows of a small language are repeated.
        sample += [text[:MAX_CHARACTERS] for text in sentences.take(language, rows)]
    return sample


def train_sentencepiece(sentences: list[str], vocab_size: int, tags: list[str]) -> sentencepiece.SentencePieceProcessor:
    """Learn a BPE model. `vocab_size` includes the special tokens, the bytes and the tags."""
    reserved_count = len(SPECIAL_TOKENS) + BYTE_TOKENS + len(tags)
    learned_count = vocab_size - reserved_count
    if learned_count < MIN_LEARNED_SUBWORDS:
        raise UserError(
            f"model.vocab_size={vocab_size} is too small: the 256 bytes, the tags and the special tokens leave no "
            f"room. Use at least {reserved_count + MIN_LEARNED_SUBWORDS}."
        )
    # Rare characters are hidden from SentencePiece and spelled in bytes, so that a large script cannot fill the
    # vocabulary. Single characters take at most half of it.
    character_counts: Counter[str] = Counter()
    for sentence in sentences:
        character_counts.update(sentence)
    rare_characters = [character for character, _ in character_counts.most_common()[learned_count // 2 :]]
    to_spaces = {ord(character): " " for character in [*rare_characters, SPACE_MARK]}
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(sentence.translate(to_spaces) for sentence in sentences),
        model_writer=model,
        model_type="bpe",
        vocab_size=vocab_size,
        hard_vocab_limit=False,
        character_coverage=0.9999,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        max_sentence_length=4 * MAX_CHARACTERS,  # This counts bytes.
        control_symbols=tags,
        pad_id=0,
        unk_id=1,
        bos_id=2,
        eos_id=3,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def to_tokenizer(processor: sentencepiece.SentencePieceProcessor, tags: list[str]) -> PreTrainedTokenizerBase:
    """Return a tokenizer that gives the same ids as a SentencePiece model, and is saved as a plain `tokenizer.json`."""
    vocabulary = {processor.id_to_piece(token): token for token in range(len(processor))}
    reserved = []
    for subword, token in vocabulary.items():
        if processor.is_control(token) or processor.is_byte(token) or processor.is_unknown(token):
            reserved.append(subword)
    # SentencePiece joins any two neighbours that spell a subword, and the subword with the lowest id first.
    merges = generate_merges(vocabulary, skip_tokens=reserved)
    backend = Tokenizer(models.BPE(vocabulary, merges, unk_token=UNK, byte_fallback=True))
    return TokenizersBackend(**lossless_tokenizer_options(backend, tags))


def lossless_tokenizer_options(backend: Tokenizer, tags: list[str]) -> dict[str, Any]:
    """Give a backend with byte fallback our rules, and return the arguments of the tokenizer around it."""
    backend.normalizer = normalizers.Sequence(
        [
            normalizers.NFC(),
            normalizers.Replace(Regex(r"[\x00-\x20\x7f\u0085\u2028\u2029]+"), " "),
            normalizers.Strip(),
            normalizers.Replace(SPACE_MARK, _ESCAPED_SPACE_MARK),
        ]
    )
    backend.pre_tokenizer = pre_tokenizers.Metaspace(SPACE_MARK)
    end = (EOS, backend.token_to_id(EOS))
    backend.post_processor = processors.TemplateProcessing(f"$A {EOS}", special_tokens=[end])
    backend.decoder = decoders.Sequence(
        [
            decoders.Replace(SPACE_MARK, " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
            decoders.Replace(_ESCAPED_SPACE_MARK, SPACE_MARK),
        ]
    )
    return {
        "tokenizer_object": backend,
        "pad_token": PAD,
        "unk_token": UNK,
        "bos_token": BOS,
        "eos_token": EOS,
        "extra_special_tokens": tags,
        "split_special_tokens": True,  # A tag or </s> that is typed in a sentence stays text.
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
