# A measured plan with a quarter more weights, against the shared model, other plans and a wider model.
# Sized for two cores: the model is narrow, so that its dev loss flattens in time. Name the corpus with data.source=FOLDER.
study:
  name: specialize
  budget: 0.25
  conditions: [shared, plan, uniform_plan, random_plan, wider]
  seeds: [42, 43, 44]
  # Every condition trains its shared weights at one rate, so that only the split differs.
  tuning: {max_steps: 1000, learning_rate: 0.0006, copy_learning_rate: 0.0024}
data:
  pairs: en:all
  detokenize: false  # scored as the papers score
model:
  size: tiny
  d_model: 96
  encoder_ffn_dim: 288
  decoder_ffn_dim: 288
  encoder_attention_heads: 4
  decoder_attention_heads: 4
  vocab_size: 6000
  dropout: 0.0
training:
  batch_tokens: 1536
  max_steps: 13000
