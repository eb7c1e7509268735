# Fine-tuning the two-way model into English, with and without the related pairs out of it.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: related
  engine: ctranslate2
  sentences: 1000
  tuning: {max_steps: 800}
data:
  pairs: all:en
  detokenize: false  # scored as the papers score
model:
  size: tiny
  vocab_size: 8000
training:
  batch_tokens: 1536
  max_steps: 9000
