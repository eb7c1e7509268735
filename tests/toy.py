"""A corpus of number words that a tiny model learns in seconds, and tiny random models."""

import random

import torch

from hf_mlmt import MlmtConfig, MlmtForConditionalGeneration
from hf_mlmt.model.decoding.hypotheses import Source

WORDS = {
    "en": ["one", "two", "three", "four", "five", "six", "seven", "eight"],
    "de": ["eins", "zwei", "drei", "vier", "fünf", "sechs", "sieben", "acht"],
    "nl": ["een", "twee", "drie", "vier", "vijf", "zes", "zeven", "acht"],
    "ru": ["один", "два", "три", "четыре", "пять", "шесть", "семь", "восемь"],
}
SHAPE = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
SHAPE |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4}
SETTINGS = [f"model.{name}={value}" for name, value in SHAPE.items()]
SETTINGS += ["model.vocab_size=420", "training.batch_tokens=192", "training.precision=float32"]
TAGS = {"nl": 4, "de": 5, "tr": 6}
SOURCE_TAGS = (6, 4, 5, 4, 6, 4, 4, 5, 4, 4, 4, 4)
PLAN = {
    "encoder.1.self_attention.v": {"tr": 2, "de": 3},
    "decoder.1.cross_attention.k": {"de": 1},
    "decoder.1.cross_attention.heads": {"de": "mask"},
    "decoder.2.ffn": {"nl+de": 4, "tr": "copy"},
    "output": {"tr": "copy"},
}


def write_corpus(folder, sizes=(("train", 400), ("dev", 20), ("test", 20))):
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(0)
    for split, size in sizes:
        rows = [rng.sample(range(8), rng.randint(2, 5)) for _ in range(size)]
        for language, words in WORDS.items():
            text = "".join(" ".join(words[number] for number in row) + "\n" for row in rows)
            (folder / f"{split}.{language}").write_text(text, encoding="utf-8")
    return folder


def write_cipher(folder, rng, size=1500):
    """A corpus of many words, in which German is English with the words and their letters in reverse order."""
    words = sorted({"".join(rng.choices("aeioukltnrs", k=rng.randint(4, 6))) for _ in range(200)})
    folder.mkdir(parents=True, exist_ok=True)
    for split, count in {"train": size, "dev": 20, "test": 20}.items():
        lines = [" ".join(rng.sample(words, rng.randint(6, 12))) for _ in range(count)]
        for language, step in {"en": 1, "de": -1}.items():
            (folder / f"{split}.{language}").write_text("".join(f"{line[::step]}\n" for line in lines))
    return folder


def random_model(sharing="full", seed=0, **changes):
    """Every weight is random, norms and biases too, so that no two copies are alike."""
    torch.manual_seed(seed)
    fields = SHAPE | {"vocab_size": 40, "encoder_layers": 2, "language_tags": TAGS, "sharing": sharing}
    model = MlmtForConditionalGeneration(MlmtConfig(**fields | changes))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            # Strong layers and a weak embedding, or the model would only repeat its last token.
            weight.add_((0.3 if weight.dim() == 2 and "embedding" not in name else 0.03) * torch.randn_like(weight))
    return model.eval()


def ending_model(**changes):
    """Its sentences end after different numbers of steps."""
    model = random_model(**changes)
    for bias in model.output_biases():
        bias.data[3] += 1
    return model


def random_batch(tags=(6, 4, 5, 4, 6), seed=0):
    rng = random.Random(seed)
    sources = [[tag, *rng.choices(range(7, 40), k=rng.randint(1, 7)), 3] for tag in tags]
    targets = [[*rng.choices(range(7, 40), k=rng.randint(1, 7)), 3] for _ in tags]

    def pad(rows, value):
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, value)

    return {"input_ids": pad(sources, 0), "attention_mask": (pad(sources, 0) != 0).long(), "labels": pad(targets, -100)}


def random_sources(tags=SOURCE_TAGS):
    """The rows of `random_batch`, as the search takes them."""
    return [Source(row[row != 0].tolist(), int(row[0]) - 4) for row in random_batch(tags)["input_ids"]]


def training_batch(tags=(6, 4, 5, 4, 6)):
    """As the trainer has it, with each row's position among the targets."""
    return random_batch(tags) | {"language_ids": torch.tensor(tags) - min(TAGS.values())}


def row_alone(batch, row):
    source, target = batch["input_ids"][row], batch["labels"][row]
    return {"input_ids": source[source != 0][None], "labels": target[target != -100][None]}
