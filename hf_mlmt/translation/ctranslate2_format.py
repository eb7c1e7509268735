"""The files of a CTranslate2 export. That format has no routing, so each route becomes a model of its own."""

from pathlib import Path

from transformers import PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.folding import folded
from hf_mlmt.checkpoints.vocabulary.subwords import vocabulary_of
from hf_mlmt.model.checking.confidence import CONFIDENCE
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.tuned_search import TUNED_SEARCH
from hf_mlmt.model.remote import write_remote_code
from hf_mlmt.model.text.sides import source_side
from hf_mlmt.storage.versions import write_json
from hf_mlmt.translation.ctranslate2_spec import check_exportable, transformer_spec
from hf_mlmt.translation.export_folder import MARKER, check_quantization, model_name

_GENERATION = ("length_penalty", "bad_words_ids", "forced_bos_token_id", "min_length", "no_repeat_ngram_size")


def subword_lists(config: MlmtConfig, tokenizer: PreTrainedTokenizerBase) -> tuple[list[str], list[str]]:
    """Return a subword for every id of the source and for every id of the target, since CTranslate2 takes no ids."""
    added_tags = [f"<added {language}>" for language in config.tags_outside_vocabulary()]
    source_subwords = _subwords(source_side(tokenizer), config.source_vocab_size)
    return source_subwords + added_tags, _subwords(tokenizer, config.vocab_size)


def _subwords(tokenizer: PreTrainedTokenizerBase, size: int) -> list[str]:
    by_id = {number: subword for subword, number in vocabulary_of(tokenizer).items()}
    return [by_id.get(number, f"<unused {number}>") for number in range(size)]


def write_export(checkpoint: Checkpoint, folder: Path, quantization: str, fingerprint: str) -> None:
    """Write a model for each route, and the tokenizer. A stale export is known by the checkpoint's fingerprint."""
    config = checkpoint.config
    check_quantization(quantization)
    check_exportable(config)
    plan = config.sharing_plan()
    routes = _usable_routes(config)
    for route in routes:
        _write_model(checkpoint, route, quantization, folder / model_name(route))
    checkpoint.tokenizer.save_pretrained(folder)
    if config.has_text_encoder:  # `AutoTokenizer` finds this tokenizer's class in the model's code.
        write_remote_code(checkpoint.model, folder)

    generation = checkpoint.model.generation_config
    facts = {
        "checkpoint": fingerprint,
        "quantization": quantization,
        "models": {model_name(route): list(plan.groups[plan.group_on(route)]) for route in routes},
        **{name: getattr(generation, name) for name in _GENERATION},
        TUNED_SEARCH: getattr(generation, TUNED_SEARCH, {}),
        CONFIDENCE: getattr(generation, CONFIDENCE, None),
        "config": config.to_diff_dict(),
    }
    if plan.routes_by_source:
        facts["sources"] = {model_name(route): _sources_on(config, route) for route in routes}
    write_json(folder / MARKER, facts)


def _usable_routes(config: MlmtConfig) -> list[int]:
    """List all routes, but not those for the sources that own nothing if the model has no such source."""
    routes = range(config.sharing_plan().route_count)
    takes_any_source = config.has_text_encoder or not config.known_sources()
    return [route for route in routes if takes_any_source or _sources_on(config, route)]


def _sources_on(config: MlmtConfig, route: int) -> list[str]:
    plan = config.sharing_plan()
    named = plan.source_groups[route // len(plan.groups)]
    return list(named) or [source for source in config.known_sources() if source not in plan.named_sources]


def _write_model(checkpoint: Checkpoint, route: int, quantization: str, folder: Path) -> None:
    model, tokenizer = checkpoint
    config = checkpoint.config
    source_subwords, target_subwords = subword_lists(config, tokenizer)
    output_size = model.output_size(config.sharing_plan().group_on(route))
    spec = transformer_spec(folded(model, route), route, output_size)
    spec.register_source_vocabulary(source_subwords)
    spec.register_target_vocabulary(target_subwords[:output_size])
    spec.config.unk_token = tokenizer.unk_token
    spec.config.eos_token = target_subwords[config.eos_token_id]
    spec.config.bos_token = target_subwords[config.decoder_start_token_id]
    # With no start token, the decoder starts from the first subword of the target prefix.
    spec.config.decoder_start_token = None if config.naming == "start_token" else spec.config.bos_token
    spec.validate()
    spec.optimize(quantization)
    folder.mkdir(parents=True)
    spec.save(str(folder))
