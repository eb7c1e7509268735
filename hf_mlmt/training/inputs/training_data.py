"""A trainer's train and dev data, encoded for its model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from datasets import Dataset

from hf_mlmt.checkpoints.checkpoint import Checkpoint, record_spellings
from hf_mlmt.data.batching.encoded import EncodedBitext
from hf_mlmt.data.split import Split
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.pairs import focused
from hf_mlmt.storage.digests import digest
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.dev.scores import DevSet, dev_set
from hf_mlmt.training.inputs.dataset_forms import UNKNOWN_LANGUAGE
from hf_mlmt.training.inputs.encoding import Inputs, length_ratio, prepare, without_unwritable

Data: TypeAlias = Split | Dataset


@dataclass(frozen=True)
class TrainingData:
    train: Inputs | None
    dev: Inputs | None
    dev_set: DevSet  # what each evaluation scores: sentences of the focus pairs, or else of all pairs

    @staticmethod
    def of(train: Data | None, dev: Data | None, checkpoint: Checkpoint, args: MlmtTrainingArguments) -> "TrainingData":
        """Encode the data, and note in the model's config what it says of the languages and their lengths."""
        config = checkpoint.config
        train_inputs = None
        dev_inputs = None
        scored: DevSet = {}
        with args.main_process_first():
            if train is not None:
                train_inputs = prepare(train, "train", checkpoint, args.max_length, drops_noise=not args.keep_noisy)
                train_inputs = without_unwritable(train_inputs, checkpoint)
            if dev is not None:
                dev_inputs = prepare(dev, "dev", checkpoint, args.max_length)
        if dev_inputs:
            deciding = focused(args.focus, dev_inputs.pairs) or dev_inputs.pairs
            scored = dev_set([bitext for bitext in dev_inputs.bitexts if bitext.pair in deciding], args.eval_sentences)
        if train_inputs:
            config.length_ratio = length_ratio(train_inputs, config)
            _record_source_languages(config, train_inputs)
        record_spellings(config)
        return TrainingData(train_inputs, dev_inputs, scored)

    @property
    def fingerprint(self) -> str:
        """A digest of the pairs and sentences, which equals that of a corpus with the same train and dev."""
        return digest(*(inputs and inputs.fingerprint for inputs in (self.train, self.dev)))

    def dev_sample(self, sentences: int) -> DevSet:
        """Return about so many dev sentences in all, of the pairs that are scored."""
        return self.sample_of(self.dev.bitexts if self.dev else [], -(-sentences // len(self.dev_set)))

    def sample_of(self, bitexts: Sequence[EncodedBitext], sentences_per_pair: int) -> DevSet:
        """Return some sentences of those bitexts whose pairs are scored."""
        return dev_set([bitext for bitext in bitexts if bitext.pair in self.dev_set], sentences_per_pair)


def _record_source_languages(config: MlmtConfig, train: Inputs) -> None:
    # A stock model with tags may know any number of sources without saying so.
    may_know_others = config.family and config.naming == "tag" and not config.source_languages
    if train.split is None or may_know_others:
        return
    if not config.names_source:
        sources = {pair.src for pair in train.pairs}
    else:
        sources = {config.resolve_source(*pair) or UNKNOWN_LANGUAGE for pair in train.pairs}
    config.source_languages = sorted({*(config.source_languages or []), *sources} - {UNKNOWN_LANGUAGE})
