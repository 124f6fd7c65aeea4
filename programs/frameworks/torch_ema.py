"""A PyTorch script in globals: SGD, epochs over a DataLoader, and an averaged copy."""

import copy
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from programs.frameworks.truth import Clock

images, labels = torch.randn(640, 3, 16, 16), torch.randint(10, (640,))
loader = DataLoader(TensorDataset(images, labels), batch_size=16, shuffle=True)
model = nn.Sequential(
    nn.Conv2d(3, 8, 3),
    nn.BatchNorm2d(8),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(8 * 14 * 14, 128),
    nn.ReLU(),
    nn.Linear(128, 10),
)
ema = copy.deepcopy(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
clock = Clock()

for _epoch in range(1000):
    for inputs, targets in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()
        with torch.no_grad():
            for average, current in zip(ema.parameters(), model.parameters()):
                average.lerp_(current, 0.01)
        time.sleep(0.04)
        clock.tick()
    if clock.done:
        break

clock.tell(sum(weights.numel() for weights in model.parameters()))
