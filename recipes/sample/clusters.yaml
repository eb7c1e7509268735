# Fine-tuning the model out of English on clusters, on random groups and on the closest languages.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: clusters
  engine: ctranslate2
  languages: [az, be, gl]
  parents: [one_way]
  sentences: 1000
  k: 4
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
