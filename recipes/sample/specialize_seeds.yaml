# Modules for each language against the shared model, which are close in specialize, with three seeds.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: specialize
  engine: ctranslate2
  conditions: [shared, languages]
  seeds: [42, 43, 44]
  sentences: 1000
  k: 4
  tuning: {max_steps: 2400, learning_rate: 0.001, copy_learning_rate: 0.0024}
data:
  pairs: all:en
  detokenize: false  # scored as the papers score
model:
  size: tiny
  vocab_size: 8000
training:
  batch_tokens: 1536
  max_steps: 9000
