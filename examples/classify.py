"""Trains a linear classifier to predict a categorical column of `obs` from counts.

python examples/classify.py atlas.bpmat cell_type
"""

import argparse

import torch

import bpmat


def train(path: str, label: str, epochs: int = 3, batch_size: int = 256) -> float:
    """Returns the accuracy on a fifth of the cells, which it does not train on."""
    ds = bpmat.open(path)
    labels = ds.read_obs(label)[label]
    if labels.dtype != "category":
        raise SystemExit(f'{label} must be categories: update it with astype("category")')
    ds = ds[labels.notna()]
    # Rare classes are drawn as often as common ones.
    loader = bpmat.Loader(ds, batch_size, obs=[label], weights=label, output="torch", dtype="f4")
    training, validation = loader.split(0.2)

    torch.manual_seed(0)
    model = torch.nn.Linear(ds.n_vars, len(loader.categories[label]))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    accuracy = 0.0
    for epoch in range(epochs):
        for batch in training:
            loss = torch.nn.functional.cross_entropy(model(batch["X"].log1p()), batch["obs"][label])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        with torch.no_grad():
            hits = [model(b["X"].log1p()).argmax(1) == b["obs"][label] for b in validation]
        accuracy = torch.cat(hits).float().mean().item()
        print(f"epoch {epoch}: accuracy {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="a dataset")
    parser.add_argument("label", help="a categorical column of its obs")
    parser.add_argument("--epochs", type=int, default=3)
    train(**vars(parser.parse_args()))
