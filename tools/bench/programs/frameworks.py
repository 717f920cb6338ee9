"""`frameworks.py NAME SIZE`: times one workload of PyTorch or Triton, and checks it against the CPU."""

# The frameworks are not installed where the types are checked.
# mypy: disable-error-code="import-not-found, misc"

import copy
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
import triton
import triton.language as tl
from torch import nn


@contextmanager
def timed() -> Iterator[None]:
    """Prints the time until the device is idle, in the form that src/timing.rs reads."""
    torch.cuda.synchronize()
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    torch.cuda.synchronize()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    print("timing", wall, cpu, cpu / wall)


def require_close(found: torch.Tensor, expected: torch.Tensor, tolerance: float) -> None:
    """The tolerance is a share of the largest expected magnitude."""
    limit = tolerance * expected.abs().max().item()
    torch.testing.assert_close(found.cpu().to(expected.dtype), expected, rtol=0, atol=limit)


def cublas_sgemm(side: int) -> None:
    """PyTorch passes a product of f32 matrices to cuBLAS, with TF32 off."""
    a, b = torch.randn(2, side, side)
    left, right = a.cuda(), b.cuda()
    torch.cuda.current_blas_handle()
    with timed():
        product = left @ right
    require_close(product, a @ b, 1e-5)


@triton.jit
def matmul(out: tl.tensor, a: tl.tensor, b: tl.tensor, side: tl.tensor, TILE: tl.constexpr, STEP: tl.constexpr) -> None:
    row = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    column = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, side, STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(a + row * side + inner[None, :], mask=(row < side) & (inner[None, :] < side), other=0)
        right = tl.load(b + inner[:, None] * side + column, mask=(inner[:, None] < side) & (column < side), other=0)
        total = tl.dot(left, right, total)
    tl.store(out + row * side + column, total, mask=(row < side) & (column < side))


def triton_matmul(dtype: torch.dtype, side: int) -> None:
    """Both types go to the tensor cores: Triton's default for f32 is TF32."""
    tile, step = 128, 32
    a, b = torch.randn(2, side, side).to(dtype)
    product = torch.full_like(a, torch.nan).cuda()
    arguments, grid = (product, a.cuda(), b.cuda(), side, tile, step), (triton.cdiv(side, tile),) * 2
    # These compile the kernel and its launcher, and neither load nor run the kernel.
    compiled = matmul.warmup(*arguments, grid=grid)
    triton.runtime.driver.active.launcher_cls(compiled.src, compiled.metadata)
    with timed():
        matmul[grid](*arguments)
    require_close(product, a.float() @ b.float(), 2e-3)


def train(model: nn.Module, tokens: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    optimiser = torch.optim.AdamW(model.parameters())
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), labels.flatten())
    loss.backward()
    optimiser.step()
    return loss.detach()


def torch_step(batch: int) -> None:
    """One step of AdamW on a transformer with two layers, in f32."""
    words, width, length = 512, 128, 64
    layers = [nn.TransformerEncoderLayer(width, 4, 4 * width, 0, "gelu", batch_first=True) for _ in range(2)]
    reference = nn.Sequential(nn.Embedding(words, width), *layers, nn.Linear(width, words))
    tokens, labels = torch.randint(words, (2, batch, length))
    model, inputs = copy.deepcopy(reference).cuda(), (tokens.cuda(), labels.cuda())
    # This goes first, since a first step imports much of PyTorch.
    expected_loss = train(reference, tokens, labels)
    torch.cuda.current_blas_handle()
    with timed():
        loss = train(model, *inputs)
    require_close(loss, expected_loss, 1e-5)
    for found, expected in zip(model.parameters(), reference.parameters(), strict=True):
        require_close(found.grad, expected.grad, 1e-4)
        # Adam's first step is the rate times the gradient's sign, which near zero is that of a rounding error.
        clear = expected.grad.abs() > 1e-6
        torch.testing.assert_close(found.detach().cpu()[clear], expected.detach()[clear], rtol=0, atol=1e-5)


WORKLOADS: dict[str, Callable[[int], None]] = {
    "cublas_sgemm": cublas_sgemm,
    "triton_f16": partial(triton_matmul, torch.float16),
    "triton_f32": partial(triton_matmul, torch.float32),
    "torch_step": torch_step,
}

if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    WORKLOADS[sys.argv[1]](int(sys.argv[2]))
