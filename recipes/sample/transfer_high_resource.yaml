# Loading either side of a model into English, for Vietnamese, which has half of the corpus.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: transfer
  engine: ctranslate2
  languages: [vi]
  directions: [into]
  parents: [one_way]
  conditions: [scratch, untied_scratch, load_encoder, load_decoder]
  tuning: {max_steps: 3000}
data:
  pairs: all:en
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
  max_steps: 5000
