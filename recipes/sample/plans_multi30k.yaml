# A measured plan with a quarter more weights, against the shared model and a wider model.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: specialize
  engine: ctranslate2
  budget: 0.25
  conditions: [shared, plan, wider]
  # Every condition trains its shared weights at one rate, so that only the split differs.
  tuning: {max_steps: 1200, learning_rate: 0.001, copy_learning_rate: 0.0024}
data:
  pairs: en:all
model:
  size: tiny
  vocab_size: 4000
  dropout: 0.1
training:
  batch_tokens: 1536
  max_steps: 6000
