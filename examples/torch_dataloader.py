"""Pasting inside a PyTorch `DataLoader`, in the form that torchvision's detectors take. No JAX.

python examples/torch_dataloader.py DATA
"""

import sys

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler

import ctxaug_jax as ca


class Pasted(Dataset):
    """Images and targets, with new objects pasted on half of them each time they are read."""

    def __init__(self, data: ca.Dataset, paste: ca.CopyPaste) -> None:
        self.data, self.paste = data, paste

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        # PyTorch seeds each worker anew each epoch, so this follows `torch.manual_seed`.
        rng = np.random.default_rng(torch.randint(2**62, ()).item())
        sample = self.data[index]
        if rng.random() < 0.5:
            sample = self.paste(sample, rng)
        objects = ~sample.crowd
        target = {
            "boxes": torch.from_numpy(sample.boxes[objects]),
            "labels": torch.from_numpy(sample.labels[objects]).long() + 1,  # 0 is background
            "pasted": torch.from_numpy(sample.pasted[objects]),
        }
        return torch.from_numpy(sample.image).permute(2, 0, 1) / 255, target


def main(path: str) -> None:
    """Draw two epochs."""
    torch.manual_seed(0)
    data = ca.load_dataset(path).training_split()
    paste = ca.CopyPaste.fit(data)
    # Images of rare classes are shown more often, as in `train-detector`.
    sampler = WeightedRandomSampler(paste.repeat_factors(data).tolist(), len(data))
    loader = DataLoader(Pasted(data, paste), 4, sampler=sampler, num_workers=2, collate_fn=list)
    for epoch in range(2):
        added = [target["boxes"][target["pasted"]] for batch in loader for _, target in batch]
        boxes = torch.cat(added)
        area = (boxes[:, 2:] - boxes[:, :2]).prod(dim=1).sum()
        print(f"epoch {epoch} images {len(added)} pasted {len(boxes)} area {area:.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
