# A measured plan with a quarter more weights, against the shared model, a uniform plan and whole copies.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: specialize
  engine: ctranslate2
  budget: 0.25
  conditions: [shared, plan, uniform_plan, languages]
  # Every condition trains its shared weights at one rate, so that only the split differs.
  tuning: {max_steps: 1000, learning_rate: 0.001, copy_learning_rate: 0.0024}
data:
  pairs: en:all
  detokenize: false  # scored as the papers score
model:
  size: tiny
  vocab_size: 8000
training:
  batch_tokens: 1536
  max_steps: 5000
