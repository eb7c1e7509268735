"""The fields of `Seq2SeqTrainingArguments` that have another default, a range or no use here.

Any other field passes through as it is, and may change when a run is resumed.
"""

from functools import partial

from hf_mlmt.settings.declaration import (
    BELOW_ONE,
    COUNT,
    COUNT_OR_ZERO,
    INTERVAL,
    RATE,
    Declaration,
    OnResume,
    Range,
)
from hf_mlmt.settings.defaults import optimizer

WAITING_SECONDS = 6 * 3600  # the other processes wait while the first reads a corpus and learns its vocabulary
# These say where a run is shown or sent.
DESTINATIONS = ("run_name", "push_to_hub", "hub_model_id", "hub_private_repo", "hub_revision")

_decisive = partial(Declaration, for_trainer=True)
_free = partial(Declaration, for_trainer=True, on_resume=OnResume.MAY_CHANGE)

INHERITED = {
    "gradient_accumulation_steps": _decisive("Micro-batches per update.", 1, Range(1, 10_000)),
    "activation_checkpointing": _decisive("Compute activations again in the backward pass, to save memory.", False),
    "lr_scheduler_type": _decisive("By default the rate falls over the last 60% of the run.", "warmup_stable_decay"),
    "lr_scheduler_kwargs": _decisive("The options of another schedule."),
    "warmup_steps": _decisive("Steps, or a share of the run.", range=COUNT_OR_ZERO, automatic=optimizer.warmup_steps),
    "weight_decay": _decisive("The decay of matrices and embeddings.", 0.1, RATE),
    "adam_beta1": _decisive("AdamW's first-moment decay.", range=BELOW_ONE, automatic=optimizer.adam_beta1),
    "adam_beta2": _decisive("AdamW's second-moment decay.", 0.98, BELOW_ONE),
    "adam_epsilon": _decisive("AdamW's epsilon.", 1e-8, Range(1e-30, 1)),
    "max_grad_norm": _decisive("The norm at which gradients are clipped.", 1.0, Range(0, 1e9)),
    "eval_strategy": _decisive("`steps` or `no`.", "steps"),
    "eval_on_start": _decisive("Whether step 0 competes for the best model. By default it does for a trained model."),
    "eval_delay": _decisive("Steps before the first evaluation.", 0, COUNT_OR_ZERO),
    "metric_for_best_model": _decisive(
        "`loss`; `bleu` or `chrf` with `predict_with_generate`; or one from `compute_metrics`.", "loss"
    ),
    "greater_is_better": _decisive("Whether that metric should rise. By default all but losses should."),
    "predict_with_generate": _decisive("Whether each evaluation also translates dev.", False),
    "generation_num_beams": _decisive("The beams of those translations.", range=Range(1, 1000)),
    "generation_max_length": _decisive("Their length limit.", range=Range(2, 65_535)),
    "eval_accumulation_steps": _free("Batches of predictions that stay on the device.", range=COUNT),
    "save_total_limit": _free("Checkpoints to keep.", 2, COUNT_OR_ZERO),
    "logging_steps": _free("Steps between two logs of the training loss.", 20, INTERVAL),
    "logging_nan_inf_filter": _free("A loss that is not finite must be seen, to stop the run.", False),
    "torch_compile": _free("Compile a training step with fixed shapes, which a GPU replays as a CUDA graph.", False),
    "torch_empty_cache_steps": _free("Steps between two clearings of the GPU's cache.", range=COUNT),
    "ddp_timeout": _free("Seconds that a process waits for the others.", WAITING_SECONDS, Range(1, 10**7)),
    "ddp_bucket_cap_mb": _free("The size of the buckets in which gradients are exchanged.", range=Range(1, 10**6)),
    "use_cache": _free("Is saved in the model's config.", True),
}

_IN_TOKENS = "Batches are counted in tokens: use training.batch_tokens."
_UPLOADED_ONCE = "The best model is uploaded once, when the run ends."
_BUCKETED = "Batches are always bucketed by length; see data.temperature and data.balanced."
_NO_WORKERS = "Batches come from a memory-mapped cache, with no workers."
_DATA_PARALLEL = "Several processes train data-parallel, into one shared folder."
# The fields that would have no effect, and what to do instead.
NOT_USED = {
    **dict.fromkeys(["per_device_train_batch_size", "per_device_eval_batch_size"], _IN_TOKENS),
    "auto_find_batch_size": "Use training.batch_tokens.",
    "label_smoothing_factor": "Use training.label_smoothing.",
    "num_train_epochs": "Use training.epochs.",
    "data_seed": "Use training.seed.",
    "load_best_model_at_end": "The best model is always the one kept.",
    "save_only_model": "Checkpoints are for resuming; the output folder holds the model alone.",
    "ignore_data_skip": "A run always resumes where its data stopped.",
    "enable_jit_checkpoint": "SIGTERM always saves a checkpoint.",
    "resume_from_checkpoint": "Run the same command again to resume, or use training.init_from.",
    **dict.fromkeys(["hub_strategy", "hub_always_push"], _UPLOADED_ONCE),
    "gradient_checkpointing": "Use training.activation_checkpointing.",
    **dict.fromkeys(["optim", "optim_args", "optim_target_modules"], "Use training.optimizer."),
    **dict.fromkeys(
        ["train_sampling_strategy", "sortish_sampler", "length_column_name", "dataloader_drop_last"], _BUCKETED
    ),
    **dict.fromkeys(
        ["dataloader_num_workers", "dataloader_persistent_workers", "dataloader_prefetch_factor"], _NO_WORKERS
    ),
    **dict.fromkeys(["deepspeed", "fsdp", "fsdp_config", "parallelism_config", "save_on_each_node"], _DATA_PARALLEL),
    **dict.fromkeys(["use_liger_kernel", "neftune_noise_alpha"], "The model does not support it."),
}
NOT_IN_RECIPES = NOT_USED | {
    "output_dir": "Use --out.",
    **dict.fromkeys(["bf16", "fp16"], "Use training.precision."),
    "hub_token": "A recipe is saved with the model, so it must hold no token. Run `hf auth login`, or set HF_TOKEN.",
}
