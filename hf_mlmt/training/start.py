"""The one way from a resolved recipe to a model and its trainer, for real runs and for trials."""

from functools import partial
from itertools import islice
from pathlib import Path

import torch
from accelerate.utils import broadcast_object_list
from transformers import PreTrainedTokenizerBase, set_seed

from hf_mlmt.checkpoints.building import new_model
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.low_rank import add_low_rank
from hf_mlmt.checkpoints.specialize import specialize
from hf_mlmt.checkpoints.text_encoder.decoder import with_new_decoder
from hf_mlmt.checkpoints.text_encoder.freezing import freeze_layers
from hf_mlmt.checkpoints.text_encoder.sources import SENTENCES_PER_TABLE, with_source_subwords
from hf_mlmt.checkpoints.transfer import SIDES, freeze_part, from_parent
from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.split import Split
from hf_mlmt.hardware import processes
from hf_mlmt.model.decoding.overflow import overflows_in_float16
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.training import TrainingSettings
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.inputs.targets import TrainedState
from hf_mlmt.training.memory.check import fitting_parts
from hf_mlmt.training.recipes import passed_through, training_arguments
from hf_mlmt.training.trainer import MlmtTrainer

COUNTED_TOKENS = 300_000
UNIFORM_SHARE = 0.1  # of the probability, so that no subword starts out impossible


def new_tokenizer(recipe: Recipe, corpus: Corpus) -> PreTrainedTokenizerBase:
    """Learn the vocabulary of a new model. The first process does so for all."""
    tokenizer = None
    if processes().is_main_process:
        tokenizer = corpus.train_tokenizer(recipe.model.vocab_size or 0, recipe.data.temperature)
    return broadcast_object_list([tokenizer])[0]


def starting_model(
    recipe: Recipe, corpus: Corpus, parent: Checkpoint | None, tokenizer: PreTrainedTokenizerBase | None = None
) -> Checkpoint:
    """Build the model that a resolved recipe starts from.

    Args:
        parent: The model in `training.init_from`, which is used up.
        tokenizer: That of a new model, if it has been learned already.
    """
    if parent is not None and not parent.config.lacks_decoder:
        return from_parent(parent, recipe, corpus)
    if parent is None:
        tokenizer = tokenizer or new_tokenizer(recipe, corpus)
        set_seed(recipe.training.seed)
        checkpoint = new_model(recipe, corpus.targets, tokenizer)
    else:
        sentences = corpus["train"].by_language(most=SENTENCES_PER_TABLE)
        by_source = {pair.src: sentences[pair.src] for pair in corpus.pairs}
        # A longer subword is of use only once its vector has been trained.
        parent = with_source_subwords(parent, by_source, longer=recipe.training.frozen_layers == 0)
        set_seed(recipe.training.seed)
        checkpoint = with_new_decoder(parent, recipe.model, corpus["train"])
    if recipe.model.plan:
        sources = [pair.src for pair in corpus.pairs]
        return checkpoint._replace(model=specialize(checkpoint.model, plan=recipe.model.plan, sources=sources))
    return checkpoint


def trainer_for(recipe: Recipe, checkpoint: Checkpoint, train: Split, dev: Split, out: Path) -> MlmtTrainer:
    """Freeze what a resolved recipe freezes, build its trainer, and start a new decoder from the subwords' counts."""
    settings = recipe.training
    model, tokenizer = checkpoint
    has_new_decoder = settings.init_from is None or "decoder" not in SIDES[settings.load]
    args = training_arguments(recipe, out)
    if model.config.has_text_encoder and not TrainedState.of(model.config).is_trained:
        has_new_decoder = True
        args = args.with_settings({"training.eval_on_start": passed_through(recipe).get("eval_on_start", False)})
    freeze(model, settings, args)
    fitting_parts(model, args)  # This refuses a model that the trainer could not even move to the device.
    trainer = MlmtTrainer(model, args, train_dataset=train, eval_dataset=dev, processing_class=tokenizer)
    if has_new_decoder:
        start_from_frequencies(model, trainer.setup.batch_plan())
    return trainer


def freeze(model: MlmtForConditionalGeneration, settings: TrainingSettings, args: MlmtTrainingArguments) -> None:
    """Freeze and round what the settings ask for. That is done on the host, so the device gets only the result."""
    if model.config.has_text_encoder:
        freeze_layers(model, settings.frozen_layers or 0)
    if not settings.lora_rank:
        freeze_part(model, settings.freeze, settings.frozen_precision or "float32")
        return
    # A weight in another type than that of the products would be copied for each step. T5 never computes in float16.
    computed = torch.bfloat16 if args.bf16 else torch.float32
    if args.fp16 and not overflows_in_float16(model.config):
        computed = torch.float16
    # A text encoder's decoder is small, and is trained whole.
    add = partial(add_low_rank, model, settings.lora_rank, first_layer=settings.frozen_layers)
    if settings.frozen_precision == "float32":
        add(torch.float32, torch.float32)
    elif computed == torch.float32:
        # The matrices are converted one at a time, but the loss would need a second copy of a whole table.
        add(torch.bfloat16, torch.float32)
    else:
        add(computed, computed)


@torch.no_grad()
def start_from_frequencies(model: MlmtForConditionalGeneration, plan: BatchPlan) -> None:
    """Set each output bias from its targets in the first batches. A model would need many steps to learn these."""
    biases = model.output_biases()
    if not biases:
        return
    sharing = model.config.sharing_plan()
    bias_of_route = sharing.owners("output")
    subwords: list[list[int]] = [[] for _ in biases]
    for batch in islice(plan, 1 + min(COUNTED_TOKENS, plan.tokens) // plan.batch_tokens):
        for example in plan.examples(batch):
            owner = bias_of_route[sharing.route_by_language_id[example.language_id]]
            subwords[owner] += example.target
    for bias, seen in zip(biases, subwords, strict=True):
        counts = torch.bincount(torch.tensor(seen, dtype=torch.long), minlength=model.config.vocab_size)
        log_probabilities = ((1 - UNIFORM_SHARE) * counts / max(1, len(seen)) + UNIFORM_SHARE / len(counts)).log()
        bias.copy_(log_probabilities - log_probabilities.mean())
