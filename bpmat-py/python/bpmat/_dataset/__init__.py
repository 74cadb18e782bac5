"""Annotated matrices of cells by genes. `bpmat` itself exports the public names."""
