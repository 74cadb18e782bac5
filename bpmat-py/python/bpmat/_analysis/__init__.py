"""Lazy matrices, their statistics, and the steps from counts to PCA."""
