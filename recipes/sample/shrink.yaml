# A fine-tuned t5-small that is cut to a quarter by importance, against other cuts and a new model of that size.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: shrink
  engine: ctranslate2
  keep: 0.25
  tuning: {max_steps: 1000}
data:
  pairs: en:de
training:
  init_from: google-t5/t5-small
  batch_tokens: 512
  max_steps: 1000
