"""The layers and stacks of the Transformer, and its loss."""
