# Four strategies, on distant targets. related_targets is its counterpart.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: sharing
  engine: ctranslate2
  sets: [ar+ja+pl]
  conditions: [none, encoder, key_query, full]
data:
  pairs: en:all
  balanced: true
model:
  size: tiny
  vocab_size: 4000
training:
  batch_tokens: 1024
  max_steps: 3000
