"""Times a small transformer's training step on the device and on the CPU, by turns. `scripts/clients torch-step` starts it."""

import copy
import time

import torch
from torch import nn


def trainer(model, tokens, device):
    model, tokens = copy.deepcopy(model).to(device), tokens.to(device)
    optimiser = torch.optim.AdamW(model.parameters())

    def step():
        start = time.perf_counter()
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimiser.step()
        return loss.item(), time.perf_counter() - start

    return step


for width, length in [(64, 32), (256, 128)]:
    layers = [nn.TransformerEncoderLayer(width, 4, 4 * width, 0, batch_first=True) for _ in range(4)]
    model = nn.Sequential(nn.Embedding(1000, width), *layers, nn.Linear(width, 1000))
    tokens = torch.randint(1000, (8, length))
    steps = [trainer(model, tokens, device) for device in ("cuda", "cpu")]
    found, expected = zip(*([step() for step in steps] for _ in range(12)))
    torch.testing.assert_close(found[-1][0], expected[-1][0], rtol=1e-2, atol=0)
    ours, cpu = (1000 * min(seconds for _, seconds in each) for each in (found, expected))
    print(f"width {width}, {length} tokens: {ours:.1f} ms, or {ours / cpu:.2f} times the CPU's {cpu:.1f} ms")
