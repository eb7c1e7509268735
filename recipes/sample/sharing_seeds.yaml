# GNMT against the Transformer, which are close in sharing, with three seeds. Seed 42 reuses the runs of sharing.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: sharing
  conditions: [gnmt_full, full]
  seeds: [42, 43, 44]
data:
  pairs: en:all
  balanced: true
model:
  size: tiny
  vocab_size: 4000
training:
  batch_tokens: 1024
  max_steps: 3000
