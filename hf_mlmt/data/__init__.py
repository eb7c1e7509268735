"""Parallel text, from the user's files to training batches.

1. `sources` opens each entry of `data.source`. `discovery/` works out what its files are, and `readers/` turns each
   of them into a `Table`.
2. `inventory` lists the tables of all sources, and expands the pairs that were asked for.
3. `sentences` cleans a table's text into a memory-mapped cache. A `Bitext` is the rows of a table that serve one pair.
4. `corpus` gathers the bitexts into a `Split` each for train, dev and test, and `filters/` drops rows from them.
5. `batching/` encodes a split as token ids, and draws batches from it.
"""
