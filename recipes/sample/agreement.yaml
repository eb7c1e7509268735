# How far the pairs rely on the same heads, into English, out of it, and in a two-way model.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: agreement
  engine: ctranslate2
  sentences: 1000
data:
  pairs: all:en
  detokenize: false  # scored as the papers score
model:
  size: tiny
  vocab_size: 8000
training:
  batch_tokens: 1536
  max_steps: 9000
