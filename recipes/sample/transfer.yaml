# Loading and freezing either side of the two-way model, for Galician in both directions.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: transfer
  engine: ctranslate2
  languages: [gl]
  parents: [two_way]
  tuning: {max_steps: 2700, batch_tokens: 1024}
data:
  pairs: all:en
  detokenize: false  # scored as the papers score
model:
  size: tiny
  vocab_size: 8000
training:
  batch_tokens: 1536
  max_steps: 9000
