"""Fitting a trained model's confidence to its chrF on dev."""

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.data.split import Split
from hf_mlmt.evaluation.confidence import fit_calibration, sentence_chrfs
from hf_mlmt.evaluation.usability import short_sample
from hf_mlmt.model.checking.confidence import Calibration, signals_and_suspicions
from hf_mlmt.model.decoding.hypotheses import DEFAULT_BEAMS
from hf_mlmt.model.legs import Leg
from hf_mlmt.translation.translator import Translator, segments_of

# With these, fitting takes a few hundredths of a run's time.
TRAINED_TOKENS_PER_SENTENCE = 5000
FEWEST_SENTENCES = 60
MOST_SENTENCES = 1000


def calibration_on(dev: Split, checkpoint: Checkpoint, trained_tokens: int) -> Calibration | None:
    """Return the calibration that suits a model, or None if its run or its dev set is too small to fit one."""
    count = min(trained_tokens // TRAINED_TOKENS_PER_SENTENCE, MOST_SENTENCES)
    if min(count, len(dev)) < FEWEST_SENTENCES:
        return None
    translator = Translator(checkpoint)
    engine = translator.engine(num_beams=DEFAULT_BEAMS)
    segments = []
    references = []
    for pair in dev.pairs:
        sources, its_references = short_sample(translator, dev.of(pair), -(-count // len(dev.pairs)))
        segments += segments_of(pair, sources)
        references += its_references
    if len(segments) < FEWEST_SENTENCES:
        return None
    legs = []
    for segment, hypotheses in zip(segments, engine.search(engine.sources(segments)), strict=True):
        legs.append(Leg(segment, engine.text_of(hypotheses[0]), hypotheses[0], hypotheses))
    all_signals, _ = signals_and_suspicions(legs, engine)
    return fit_calibration(all_signals, sentence_chrfs([leg.text for leg in legs], references))
