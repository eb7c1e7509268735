"""Speed on one GPU beside stock Transformers, within five minutes. It needs no network and no corpus."""
