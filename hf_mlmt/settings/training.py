"""The settings that say how a model is trained."""

from functools import partial
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, PositiveInt, model_validator

from hf_mlmt.settings.declaration import (
    BELOW_ONE,
    COUNT,
    COUNT_OR_ZERO,
    INTERVAL,
    MINUTES,
    RATE,
    SEED,
    SHARE,
    OnResume,
    Pairs,
    Range,
    Section,
    setting,
)
from hf_mlmt.settings.defaults import batches, evaluation, regularization, text_encoder
from hf_mlmt.settings.defaults import optimizer as optimizer_defaults
from hf_mlmt.settings.inherited import INHERITED

BUDGETS = ("max_steps", "epochs", "minutes")
FOR_TEXT_ENCODERS = ("frozen_layers", "unfreeze_at", "encoder_learning_rate", "cache_states", "encoded_tokens")
Side = Literal["encoder", "decoder"]
Optimizer = Literal["muon", "adamw", "scaled_adamw", "adafactor"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]
_FOCUS_SHARE = Range(0, 0.99)
_SAMPLE_SIZE = Range(0, 10**6)

argument = partial(setting, for_trainer=True)


class TrainingSettings(Section):
    """Keys that are not declared here go to `Seq2SeqTrainingArguments`: see `inherited.py`."""

    model_config = ConfigDict(extra="allow")

    max_steps: int | None = argument("The budget in updates. The first budget to run out ends the run.", range=COUNT)
    epochs: float | None = argument(
        "The budget as a multiple of the corpus's sentences. Past 30,000 batches, their number is estimated.",
        range=Range(1e-6, 1e6),
        automatic=batches.epochs,
    )
    minutes: float | None = argument("The budget in time, which includes scoring dev.", range=MINUTES)
    replanned: list[Annotated[list[PositiveInt], Field(min_length=2, max_length=2)]] | None = argument(
        "A run records here each step at which its length changed, with the length that it had until then."
    )
    focus: Pairs | None = argument(
        "The pairs that matter, as in `gl:en`. Sampling, the best model and stopping follow them."
    )
    focus_share: float | None = argument(
        "The focus pairs' least share of the sentences.", range=_FOCUS_SHARE, automatic=regularization.focus_share
    )
    last_focus_share: float | None = argument(
        "Their least share in the last 15% of the run.", range=_FOCUS_SHARE, automatic=regularization.last_focus_share
    )
    subword_dropout: float | None = argument(
        "The chance that a subword of a training sentence is split in two.",
        range=SHARE,
        automatic=regularization.subword_dropout,
    )
    reversed_share: float | None = argument(
        "The share of pairs that are trained the other way round in the first 60% of the run.",
        range=SHARE,
        automatic=regularization.reversed_share,
    )
    copy_share: float | None = argument(
        "The share of sentences in which some words are replaced by stand-ins to copy.",
        range=SHARE,
        automatic=regularization.copy_share,
    )
    softmax_samples: int | None = argument(
        "The subwords, beside the labels, over which training estimates the softmax. 0 takes all.",
        range=_SAMPLE_SIZE,
        automatic=batches.softmax_samples,
    )
    selection_sentences: int | None = argument(
        "Dev sentences whose translations choose between the last model and the best by loss. 0 leaves it to the loss.",
        range=_SAMPLE_SIZE,
        automatic=evaluation.selection_sentences,
    )
    tuning_sentences: int | None = argument(
        "Dev sentences on which the beam search is tuned at the end.",
        range=_SAMPLE_SIZE,
        automatic=evaluation.tuning_sentences,
    )
    batch_tokens: int | None = argument(
        "Target tokens in one micro-batch on one process.", range=Range(1, 10**6), automatic=batches.batch_tokens
    )
    optimizer: Optimizer | None = argument(
        "In `scaled_adamw` and `adafactor`, the learning rate is a share of each tensor's size, new subwords move 20 "
        "times as fast, and nothing decays.",
        automatic=optimizer_defaults.optimizer,
    )
    learning_rate: float | None = argument(
        "The peak learning rate.", range=RATE, automatic=optimizer_defaults.learning_rate
    )
    copy_learning_rate: float | None = argument(
        "The peak learning rate of the weights that belong to a group of languages.",
        range=RATE,
        automatic=optimizer_defaults.copy_learning_rate,
    )
    embedding_learning_rate: float | None = argument(
        "The peak learning rate of the subwords' vectors, with `muon` or `adamw`.",
        range=RATE,
        automatic=optimizer_defaults.embedding_learning_rate,
    )
    noam_factor: float | None = argument(
        "Use this multiple of the Noam schedule, with `warmup_steps`, in place of `learning_rate`.",
        range=Range(1e-6, 1e6),
    )
    label_smoothing: float | None = argument(
        "The label smoothing of the loss.", range=BELOW_ONE, automatic=regularization.label_smoothing
    )
    ema_decay: float | None = argument("Score and keep a moving average of the weights.", range=BELOW_ONE)
    patience: int = argument(
        "Stop after this many evaluations with no new best. 0 never stops.", 5, range=COUNT_OR_ZERO
    )
    precision: Precision = argument(
        "`auto` is bfloat16 where the hardware has it natively; float16 with loss scaling on cards such as the T4, "
        "except for T5, which overflows in it; and else float32. The weights are always float32.",
        "auto",
    )
    seed: int = argument("The seed of the weights, the batches and dropout.", 42, range=SEED)
    init_from: str | None = setting(
        "A translation model or a text encoder to start from, as a folder or a Hub id.", on_resume=OnResume.MAY_CHANGE
    )
    back_translator: str | None = setting(
        "A model that translates `data.monolingual`, in place of a new one.", on_resume=OnResume.MAY_CHANGE
    )
    load: Side | Literal["both", "none"] = setting("Which side of the model in `init_from` is used.", "both")
    freeze: Side | Literal["none", "embeddings", "old"] = setting(
        "What of that model is not trained. `old` is all but a new language.", "none"
    )
    frozen_precision: Literal["float32", "bfloat16"] | None = setting(
        "`bfloat16` halves the frozen matrices' memory. It is the default with `lora_rank`."
    )
    lora_rank: int | None = setting(
        "Freeze that model's matrices, and train differences of this rank, which are merged when it is saved. On a "
        "text encoder, only its layers above `frozen_layers` get them.",
        range=Range(1, 1024),
    )
    frozen_layers: int | None = argument(
        "The first layers of a text encoder that are never trained. Unless it is 0, the embeddings are frozen too.",
        range=Range(0, 200),
        automatic=text_encoder.frozen_layers,
    )
    unfreeze_at: float | None = argument(
        "The share of the steps after which its other layers are trained.",
        range=BELOW_ONE,
        automatic=text_encoder.unfreeze_at,
    )
    encoder_learning_rate: float | None = argument(
        "Their peak learning rate with `muon` or `adamw`, as a share of each tensor's size.",
        range=RATE,
        automatic=text_encoder.encoder_learning_rate,
    )
    cache_states: bool | None = argument(
        "Whether the frozen layers' states are stored on disk, or computed in each step.",
        automatic=text_encoder.cache_states,
        on_resume=OnResume.MAY_CHANGE,
    )
    encoded_tokens: int | None = argument(
        "Train on a sample whose distinct sources have so many tokens. 0 takes all.",
        range=Range(0, 10**12),
        automatic=text_encoder.encoded_tokens,
    )
    save_steps: int | None = argument(
        "Steps between two checkpoints. By default a tenth of the run, from 50 to 1,000. A text encoder, which is "
        "slow to write, gets at least one token of training for every 80 of its frozen weights.",
        range=INTERVAL,
        on_resume=OnResume.MAY_CHANGE,
    )
    eval_steps: int | None = argument(
        "Steps between two evaluations. By default a tenth of the run, at least 50, and enough to train on about ten "
        "times the tokens of dev.",
        range=INTERVAL,
    )
    eval_sentences: int | None = argument(
        "Dev sentences of each pair that are scored.", range=COUNT, automatic=evaluation.eval_sentences
    )

    @model_validator(mode="after")
    def _inherited_in_range(self) -> "TrainingSettings":
        for name, value in (self.model_extra or {}).items():
            if name in INHERITED and (allowed := INHERITED[name].range):
                allowed.check(f"training.{name}", value)
        return self

    @model_validator(mode="after")
    def _consistent(self) -> "TrainingSettings":
        if self.init_from is None and (self.load, self.freeze) != ("both", "none"):
            raise ValueError("training.load and training.freeze need a checkpoint in training.init_from")
        if self.freeze != "none" and self.load not in (self.freeze, "both"):
            raise ValueError(f"training.freeze={self.freeze} would freeze random weights; load that side too")
        if self.focus_share is not None and self.focus is None:
            raise ValueError("training.focus_share needs the pairs in training.focus")
        if self.last_focus_share and self.focus is None:  # 0 is how plain batches are asked for
            raise ValueError("training.last_focus_share needs the pairs in training.focus")
        if self.lora_rank and self.init_from is None:
            raise ValueError("training.lora_rank fine-tunes a checkpoint, and needs one in training.init_from")
        if self.lora_rank and (self.load, self.freeze) != ("both", "none"):
            raise ValueError("training.lora_rank loads and freezes both sides, so it cannot go with load or freeze")
        if self.frozen_precision == "bfloat16" and self.freeze == "none" and not self.lora_rank:
            raise ValueError("training.frozen_precision is for what training.freeze names, which is nothing")
        for rate in ("learning_rate", "copy_learning_rate", "embedding_learning_rate"):
            if self.noam_factor and getattr(self, rate):
                raise ValueError(f"training.noam_factor sets the rate; leave training.{rate} out")
        return self
