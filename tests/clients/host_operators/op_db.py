"""Compares each operator of PyTorch's `op_db` on the device with the CPU, forward and backward. `scripts/clients op-db` starts it.

It also lists the types that `op_db` says CUDA lacks, and that we accept.
"""

import argparse
import itertools
import re
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

SAMPLES = 4
GOAL = 0.99
TOLERANCES = {torch.float32: {"rtol": 1e-3, "atol": 1e-3}, torch.bfloat16: {"rtol": 0.05, "atol": 0.05}}
# Their values are undefined, or come from another random stream, so only their shapes and types are compared.
UNCOMPARED = re.compile(
    r"empty|rand|dropout|normal|uniform|bernoulli|multinomial|cauchy|exponential|geometric|lowrank|rrelu|fractional|attention"
)


# A GPU has no kernel for these either.
CPU_ONLY = {"sparse.mm", "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu"}


def on_cpu(value, widens=False):
    if not isinstance(value, torch.Tensor):
        return "cpu" if isinstance(value, (str, torch.device)) and str(value).startswith("cuda") else value
    copy = value.detach().cpu()
    if widens and value.dtype == torch.bfloat16:
        copy = copy.float()
    elif value.layout == torch.strided and value.storage_offset() and not value.is_complex():
        copy.set_(value.untyped_storage().cpu(), value.storage_offset(), value.shape, value.stride())
    return copy.requires_grad_(value.requires_grad)


def outputs(op, arguments, keywords, backward):
    results = [each for each in tree_leaves(op(*arguments, **keywords)) if isinstance(each, torch.Tensor)]
    inputs = [
        each for each in tree_leaves((arguments, keywords)) if isinstance(each, torch.Tensor) and each.requires_grad
    ]
    sums = [
        (each.cfloat().abs() if each.is_complex() else each).sum()
        for each in results
        if each.requires_grad and each.layout == torch.strided
    ]
    gradients = torch.autograd.grad(sums, inputs, allow_unused=True) if backward and sums and inputs else []
    return [each.detach().cpu() for each in [*results, *gradients] if each is not None]


def compare(op, dtype):
    backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cuda") & op.supported_backward_dtypes(
        "cpu"
    )
    for sample in itertools.islice(op.sample_inputs("cuda", dtype, requires_grad=backward), SAMPLES):
        given = (sample.input, *sample.args), sample.kwargs
        copies, wide = tree_map(on_cpu, given), tree_map(lambda value: on_cpu(value, True), given)
        actual = outputs(op, *given, backward)
        try:
            expected = outputs(op, *copies, backward)
        except RuntimeError:
            # The CPU has nothing to compare with.
            continue
        if UNCOMPARED.search(op.name):
            assert [(each.shape, each.dtype) for each in actual] == [(each.shape, each.dtype) for each in expected]
            continue
        try:
            torch.testing.assert_close(actual, expected, equal_nan=True, **TOLERANCES[dtype])
        except AssertionError:
            # A GPU sums products in f32, where some of the CPU's kernels round each step.
            expected = [value.to(narrow.dtype) for value, narrow in zip(outputs(op, *wide, backward), expected)]
            torch.testing.assert_close(actual, expected, equal_nan=True, **TOLERANCES[dtype])


def accepts(op, dtype):
    try:
        samples = list(itertools.islice(op.sample_inputs("cuda", dtype), 4 * SAMPLES))
        for sample in samples:
            op(sample.input, *sample.args, **sample.kwargs)
    except Exception:
        return False
    return bool(samples)


def main():
    parser = argparse.ArgumentParser(prog="scripts/clients op-db")
    parser.add_argument("--only", default="", metavar="REGEX", help="only the operators whose names match")
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    ops = [
        op
        for op in op_db
        if re.search(only, op.name) and op.name not in CPU_ONLY and TOLERANCES.keys() & op.supported_dtypes("cuda")
    ]
    failed = set()
    for op in ops:
        name = f"{op.name}.{op.variant_test_name}".rstrip(".")
        for dtype in TOLERANCES.keys() & op.supported_dtypes("cuda"):
            try:
                compare(op, dtype)
            except Exception as error:
                failed.add(name)
                print(f"FAILED {name} {dtype}: {' '.join(str(error).split())[:200]}", flush=True)
        lacking = {
            torch.int64,
            torch.uint8,
            torch.bool,
            torch.float16,
            torch.bfloat16,
            torch.complex64,
        } - op.supported_dtypes("cuda")
        if accepted := sorted(str(dtype) for dtype in lacking if accepts(op, dtype)):
            print(f"ACCEPTED {name}: {' '.join(accepted)}", flush=True)
    print(f"{len(ops) - len(failed)} of {len(ops)} operators agree")
    return len(failed) > (1 - GOAL) * len(ops)


if __name__ == "__main__":
    sys.exit(main())
