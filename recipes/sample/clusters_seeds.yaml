# Fine-tuning on a cluster against the parent, which are close in clusters, with three seeds.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: clusters
  engine: ctranslate2
  conditions: [clusters]
  seeds: [42, 43, 44]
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
