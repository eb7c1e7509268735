"""A joint SentencePiece BPE vocabulary, as an ordinary Transformers tokenizer that loses nothing."""

import io
from collections import Counter, defaultdict

import numpy as np
import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerBase, TokenizersBackend
from transformers.tokenization_utils_base import generate_merges

from hf_mlmt.data.cache import cache_path
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.settings.ranges import check_range
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.digests import digest

PAD, UNK, BOS, EOS = SPECIAL = ("<pad>", "<unk>", "<s>", "</s>")
MAX_SENTENCES, MAX_CHARACTERS = 500_000, 2000
# SentencePiece writes a space as U+2581; a real U+2581 travels as a noncharacter.
_SPACE, _REAL_MARK = "\u2581", "\ufdd0"


def tag(language: str) -> str:
    """Return the token that names a target language."""
    return f">>{language}<<"


def train_tokenizer(train: Split, vocab_size: int, temperature: float) -> PreTrainedTokenizerBase:
    """Learn a vocabulary from a split, or take it from the cache."""
    check_range("model.vocab_size", vocab_size)
    check_range("data.temperature", temperature)
    tags = [tag(language) for language in dict.fromkeys(pair.tgt for pair in train.pairs)]
    text = train.fingerprint(), [bitext.sentences.key for bitext in train.bitexts]
    file = cache_path(f"{digest(text, vocab_size, temperature, sentencepiece.__version__)}.spm")
    if not file.exists():
        write_text(file, train_pieces(_sample(train, temperature), vocab_size, tags).serialized_model_proto())
    return to_tokenizer(sentencepiece.SentencePieceProcessor(model_proto=file.read_bytes()), tags)


def _sample(train: Split, temperature: float) -> list[str]:
    """Sentences of each language, in proportion to its size to the power 1 / temperature."""
    used = train.used_rows()
    sizes: dict[str, int] = defaultdict(int)
    for (language, _), mask in used.items():
        sizes[language] += int(mask.sum())
    scale = min(MAX_SENTENCES, sum(sizes.values())) / sum(size ** (1 / temperature) for size in sizes.values())
    rng, sample = np.random.RandomState(0), []
    for (language, sentences), mask in used.items():
        count = int(np.ceil(scale * sizes[language] ** (1 / temperature) * mask.sum() / max(1, sizes[language])))
        rows = np.sort(np.resize(rng.permutation(np.flatnonzero(mask)), count))
        sample += [text[:MAX_CHARACTERS] for text in sentences.take(language, rows)]
    return sample


def train_pieces(sentences: list[str], vocab_size: int, tags: list[str]) -> sentencepiece.SentencePieceProcessor:
    """Learn SentencePiece's BPE pieces, with room for the bytes and the tags."""
    room = vocab_size - len(SPECIAL) - len(tags) - 256
    if room < 16:
        raise UserError(
            f"model.vocab_size={vocab_size} is too small: the 256 bytes, the tags and the special tokens leave no "
            f"room. Use at least {vocab_size - room + 16}."
        )
    # Rare characters are spelled in bytes, so that a large script cannot fill the vocabulary.
    counts: Counter[str] = Counter()
    for sentence in sentences:
        counts.update(sentence)
    rare = {ord(character): " " for character, _ in counts.most_common()[room // 2 :]} | {ord(_SPACE): " "}
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(sentence.translate(rare) for sentence in sentences),
        model_writer=model,
        model_type="bpe",
        vocab_size=vocab_size,
        hard_vocab_limit=False,
        character_coverage=0.9999,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        max_sentence_length=4 * MAX_CHARACTERS,
        control_symbols=tags,
        pad_id=0,
        unk_id=1,
        bos_id=2,
        eos_id=3,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def to_tokenizer(pieces: sentencepiece.SentencePieceProcessor, tags: list[str]) -> PreTrainedTokenizerBase:
    """Return the same ids as SentencePiece gives, from a `tokenizer.json` that needs no SentencePiece."""
    vocabulary = {pieces.id_to_piece(index): index for index in range(len(pieces))}
    is_unlearned = (pieces.is_control, pieces.is_byte, pieces.is_unknown)
    reserved = [piece for piece, index in vocabulary.items() if any(test(index) for test in is_unlearned)]
    # SentencePiece joins any two neighbours that spell a piece, the earliest piece first.
    merges = generate_merges(vocabulary, skip_tokens=reserved)
    backend = Tokenizer(models.BPE(vocabulary, merges, unk_token=UNK, byte_fallback=True))
    backend.normalizer = normalizers.Sequence(
        [
            normalizers.NFC(),
            normalizers.Replace(Regex(r"[\x00-\x20\x7f\u0085\u2028\u2029]+"), " "),
            normalizers.Strip(),
            normalizers.Replace(_SPACE, _REAL_MARK),
        ]
    )
    backend.pre_tokenizer = pre_tokenizers.Metaspace(_SPACE)
    backend.post_processor = processors.TemplateProcessing(f"$A {EOS}", special_tokens=[(EOS, vocabulary[EOS])])
    backend.decoder = decoders.Sequence(
        [
            decoders.Replace(_SPACE, " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
            decoders.Replace(_REAL_MARK, _SPACE),
        ]
    )
    return TokenizersBackend(
        tokenizer_object=backend,
        pad_token=PAD,
        unk_token=UNK,
        bos_token=BOS,
        eos_token=EOS,
        extra_special_tokens=tags,
        split_special_tokens=True,  # a tag or </s> typed in a sentence stays text
        clean_up_tokenization_spaces=False,
        model_input_names=["input_ids", "attention_mask"],
    )
