# The paper's three smallest languages, alone and fine-tuned from the model into English.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: transfer
  engine: ctranslate2
  languages: [az, be, gl]
  parents: [one_way]
  directions: [into]
  conditions: [scratch, load_both]
  tuning: {max_steps: 3000, batch_tokens: 1024}
data:
  pairs: all:en
  detokenize: false  # scored as the papers score
model:
  size: tiny
  vocab_size: 8000
training:
  batch_tokens: 1536
  max_steps: 9000
