# A measured plan for a fine-tuned t5-small, against the shared model and other plans.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: specialize
  engine: ctranslate2
  budget: 0.25
  conditions: [shared, plan, uniform_plan, random_plan]
  sentences: 600
  tuning: {max_steps: 200}
data:
  pairs: en:all
training:
  init_from: google-t5/t5-small
  batch_tokens: 512
  max_steps: 600
