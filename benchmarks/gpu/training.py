"""Training and fine-tuning: ours through `MlmtTrainer.train`, and stock as a bare loop with nothing else to do."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn import functional as F
from transformers import TrainerCallback

from benchmarks.common.learner import stock_inputs
from benchmarks.common.measuring import DEVICE
from benchmarks.common.workload import PAD_ID, target_tokens
from benchmarks.gpu.stopwatch import Stopwatch, Work
from benchmarks.gpu.workload import LABEL_SMOOTHING, PRECISION, Workload, token_counts
from hf_mlmt import MlmtForConditionalGeneration, MlmtTrainer, MlmtTrainingArguments
from hf_mlmt.checkpoints.stock.conversion import from_stock
from hf_mlmt.data.batching.batches import by_length
from hf_mlmt.data.batching.encoded import Example, collate
from hf_mlmt.data.sampling import spread
from hf_mlmt.settings.training import TrainingSettings
from hf_mlmt.training.callbacks.progress import Progress
from hf_mlmt.training.defaults import NO_EXTRAS
from hf_mlmt.training.start import freeze

LORA_RANK = 16
STOCK_BATCHES = 8  # A CUDA graph is recorded for each of their shapes.
WARM_UP_STEPS = 3 * STOCK_BATCHES


def prepare(workload: Workload, folder: Path) -> Work:
    batch_tokens = workload.settings.batch_tokens // (2 if workload.is_nllb else 1)
    examples = workload.examples(batch_tokens)  # about 24 batches
    warm_up_steps = WARM_UP_STEPS if DEVICE.type == "cuda" else 2
    if workload.row.is_stock:
        step = stock_step(workload, examples, batch_tokens)
        run: Callable[[Stopwatch], object] = partial(Stopwatch.repeat, lap=step, warm_up_laps=warm_up_steps)
        optimizer = "adamw"
    else:
        trainer = _trainer(workload, examples, batch_tokens, folder)
        run = partial(_train, trainer, warm_up_steps)
        optimizer = trainer.args.optimizer
    sources, targets = token_counts(examples)
    passes = 2 if workload.row.has("lora") else 3  # A frozen weight needs no gradient of its own.
    details = {"precision": PRECISION, "batch tokens": batch_tokens, "optimizer": optimizer}
    return Work(run, "target tokens", passes * workload.forward_flops(sources / targets, 1), details)


def _trainer(workload: Workload, examples: list[Example], batch_tokens: int, folder: Path) -> MlmtTrainer:
    """Return a trainer with the default optimizer, the whole softmax, and the batches as they are."""
    if workload.is_nllb:
        model = from_stock(workload.stock_model(), workload.tokenizer)
    else:
        model = MlmtForConditionalGeneration(workload.config())
    settings: dict[str, Any] = {key.partition(".")[2]: value for key, value in NO_EXTRAS.items()}
    settings |= {"copy_share": 0, "label_smoothing": LABEL_SMOOTHING, "batch_tokens": batch_tokens}
    if workload.row.compiles:
        settings |= {"torch_compile": True, "torch_compile_backend": workload.compile_backend}
    if workload.row.has("lora"):
        settings["optimizer"] = "scaled_adamw"  # as a recipe with lora_rank has it
    args = MlmtTrainingArguments(folder, max_steps=100_000, save_strategy="no", precision=PRECISION, **settings)
    if workload.row.has("lora"):
        freeze(model, TrainingSettings(init_from="random", lora_rank=LORA_RANK), args)
    sources, targets, _ = zip(*examples, strict=True)
    dataset = Dataset.from_dict({"input_ids": sources, "labels": targets})
    return MlmtTrainer(model, args, train_dataset=dataset, processing_class=workload.tokenizer)


def _train(trainer: MlmtTrainer, warm_up_steps: int, stopwatch: Stopwatch) -> None:
    def tokens_trained() -> int:
        [progress] = [callback for callback in trainer.callback_handler.callbacks if isinstance(callback, Progress)]
        progress.count_tokens()
        return progress.tally.target_tokens

    class Laps(TrainerCallback):
        def on_step_end(self, *args: Any, **kwargs: Any) -> None:
            stopwatch.lap(tokens_trained, warm_up_steps)

    trainer.add_callback(Laps())
    trainer.train()


def stock_step(workload: Workload, examples: list[Example], batch_tokens: int) -> Callable[[], float]:
    """Return a step with fused AdamW, on batches that are sorted by length and already lie on the device."""
    model = workload.stock_model().train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    scaler = torch.amp.GradScaler(DEVICE.type, enabled=PRECISION == "float16")
    all_rows = by_length(examples, batch_tokens)[:-1]  # The last batch is not full.
    batches = [
        stock_inputs(collate([examples[row] for row in all_rows[index]], PAD_ID))
        for index in spread(len(all_rows), STOCK_BATCHES)
    ]
    for batch in batches:
        before_labels = F.pad(batch["labels"][:, :-1], (1, 0), value=model.config.decoder_start_token_id)
        batch["decoder_input_ids"] = before_labels.clamp(min=PAD_ID)
    turns = cycle([(batch, target_tokens(batch)) for batch in batches])

    def loss_of(labels: Tensor, **inputs: Tensor) -> Tensor:
        with torch.autocast(DEVICE.type, getattr(torch, PRECISION), enabled=PRECISION != "float32"):
            logits = model(**inputs, use_cache=False).logits
            return F.cross_entropy(logits.flatten(0, 1), labels.flatten(), label_smoothing=LABEL_SMOOTHING)

    loss: Callable[..., Tensor] = loss_of
    if workload.row.compiles:
        mode = "reduce-overhead" if workload.row.has("graphs") and DEVICE.type == "cuda" else None
        loss = torch.compile(loss_of, dynamic=True, backend=workload.compile_backend, mode=mode)

    def step() -> float:
        batch, tokens = next(turns)
        torch.compiler.cudagraph_mark_step_begin()
        scaler.scale(loss(**batch)).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return tokens

    return step
