# One model with modules for each cluster, against the shared model and against a model for each.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: specialize
  engine: ctranslate2
  sentences: 1000
  k: 4
  # Every condition trains its shared weights at one rate, so that only the split differs.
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
