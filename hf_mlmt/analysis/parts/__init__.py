"""The importance of all parts that can be cut out of a model: heads, feed-forward units and whole layers."""
