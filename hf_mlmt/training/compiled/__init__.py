"""The training step with fixed shapes, which is compiled and on a GPU replayed as a CUDA graph."""
