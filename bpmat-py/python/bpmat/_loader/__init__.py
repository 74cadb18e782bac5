"""Shuffled batches for training. `bpmat` itself exports the public name."""
