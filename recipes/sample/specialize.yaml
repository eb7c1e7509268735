# One model with modules for each cluster, against the shared model and against a model for each.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: specialize
  sentences: 1000
  k: 4
  tuning: {max_steps: 3000}
data:
  pairs: all:en
  detokenize: false  # scored as the papers score
model:
  size: tiny
  vocab_size: 8000
training:
  batch_tokens: 1536
  max_steps: 9000
