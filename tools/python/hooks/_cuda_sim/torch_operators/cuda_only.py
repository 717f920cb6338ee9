"""Stands in for the kernels that PyTorch has only for CUDA, or that take more on CUDA than on the CPU."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch  # type: ignore[import-not-found]
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel  # type: ignore[import-not-found]

from .operands import replace

aten = torch.ops.aten
Kernel = Callable[..., Any]

# These get tensors on the host, and the names of the operator's schema.
KERNELS: dict[str, Kernel] = {}


def _kernel(function: Kernel) -> Kernel:
    KERNELS[function.__name__] = function
    return function


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _softmax_of(overload: Kernel, self: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return overload(self.float() if half_to_float else self, dim, False)


def _softmax_gradient(
    overload: Kernel, grad_output: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype
) -> Tensor:
    return overload(grad_output, output.to(grad_output.dtype), dim, grad_output.dtype).to(input_dtype)


for _name in ("_softmax", "_log_softmax"):
    KERNELS[_name] = functools.partial(_softmax_of, getattr(aten, _name))
    KERNELS[f"{_name}_backward_data"] = functools.partial(_softmax_gradient, getattr(aten, f"{_name}_backward_data"))


def _product(operator: Kernel, out_dtype: torch.dtype, out: Tensor | None = None, **given: Any) -> Tensor:
    tensors = [value for value in given.values() if isinstance(value, Tensor)]
    if tensors[-1].dtype != tensors[-2].dtype or out_dtype not in (tensors[-1].dtype, _wide(tensors[-1][:0]).dtype):
        raise RuntimeError("out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs")
    scales = {name: given[name] for name in ("alpha", "beta") if name in given}
    result = operator(*map(_wide, tensors), **scales).to(out_dtype)
    return result if out is None else out.resize_(result.shape).copy_(result)


for _name in ("mm", "bmm", "addmm", "baddbmm"):
    KERNELS[f"{_name}.dtype"] = KERNELS[f"{_name}.dtype_out"] = functools.partial(_product, getattr(aten, _name))


@_kernel
def _fused_dropout(self: Tensor, p: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Here `p` is the chance that an element is kept."""
    mask = torch.empty_like(self, dtype=torch.uint8).bernoulli_(p, generator=generator)
    return _masked_scale(self, mask, 1 / p if p else 0), mask


@_kernel
def _masked_scale(self: Tensor, mask: Tensor, scale: float) -> Tensor:
    return (_wide(self) * mask * scale).to(self.dtype)


@_kernel
def native_dropout(input: Tensor, p: float, train: bool | None, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    output, mask = _fused_dropout(input, 1 if train is False else 1 - p, generator)
    return output, mask.bool()


def _all_wide(given: dict[str, Any]) -> Any:
    return replace(given, Tensor, lambda each: _wide(each) if each.is_floating_point() else each)


@_kernel
def native_layer_norm(**given: Any) -> tuple[Tensor, ...]:
    """CUDA keeps the statistics in f32, where the CPU rounds them to the input's type."""
    output, *statistics = aten.native_layer_norm(**_all_wide(given))
    return output.to(given["input"].dtype), *statistics


@_kernel
def native_layer_norm_backward(**given: Any) -> tuple[Tensor | None, ...]:
    gradients = zip(aten.native_layer_norm_backward(**_all_wide(given)), ("input", "weight", "bias"))
    return tuple(None if gradient is None else gradient.to(given[name].dtype) for gradient, name in gradients)


@_kernel
def cudnn_batch_norm(**given: Any) -> tuple[Tensor, ...]:
    input = given.pop("input")
    output, mean, inverse_deviation = aten.native_batch_norm(input, *given.values())
    return output, mean, inverse_deviation, input.new_empty(0, dtype=torch.uint8)


@_kernel
def cudnn_batch_norm_backward(**given: Any) -> Any:
    saved = [
        given[name]
        for name in ("grad_output", "input", "weight", "running_mean", "running_var", "save_mean", "save_var")
    ]
    return aten.native_batch_norm_backward(*saved, True, given["epsilon"], [True] * 3)


@_kernel
def cudnn_grid_sampler(self: Tensor, grid: Tensor) -> Tensor:
    return aten.grid_sampler_2d(_wide(self), _wide(grid), 0, 0, True).to(self.dtype)


@_kernel
def cudnn_grid_sampler_backward(self: Tensor, grid: Tensor, grad_output: Tensor) -> tuple[Tensor, ...]:
    gradients = aten.grid_sampler_2d_backward(_wide(grad_output), _wide(self), _wide(grid), 0, 0, True, [True, True])
    return tuple(each.to(self.dtype) for each in gradients)


@_kernel
def _fused_rms_norm(
    input: Tensor, normalized_shape: list[int], weight: Tensor | None, eps: float | None
) -> tuple[Tensor, Tensor]:
    wide, axes = _wide(input), list(range(-len(normalized_shape), 0))
    scale = (wide.square().mean(axes, keepdim=True) + (torch.finfo(wide.dtype).eps if eps is None else eps)).rsqrt()
    return (wide * scale * (1 if weight is None else weight)).to(input.dtype).contiguous(), scale


@_kernel
def _fused_rms_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    normalized_shape: list[int],
    rstd: Tensor,
    weight: Tensor | None,
    output_mask: list[bool],
) -> tuple[Tensor | None, Tensor | None]:
    normal, scaled = _wide(input) * rstd, _wide(grad_out) * (1 if weight is None else weight)
    of_input = (scaled - normal * (scaled * normal).mean(list(range(-len(normalized_shape), 0)), keepdim=True)) * rstd
    of_weight = (
        None if weight is None or not output_mask[1] else (grad_out * normal).sum_to_size(weight.shape).to(weight.dtype)
    )
    return of_input.to(input.dtype) if output_mask[0] else None, of_weight


def _gates(gates: Tensor, bias: Tensor | None, count: int) -> Any:
    return (_wide(gates) + (0 if bias is None else bias)).chunk(count, 1)


@_kernel
def _thnn_fused_lstm_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    cx: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    admit, forget, cell, emit = (
        a + b for a, b in zip(_gates(input_gates, input_bias, 4), _gates(hidden_gates, hidden_bias, 4))
    )
    admit, forget, cell, emit = admit.sigmoid(), forget.sigmoid(), cell.tanh(), emit.sigmoid()
    state = forget * cx + admit * cell
    return tuple(each.to(cx.dtype) for each in (emit * state.tanh(), state, torch.cat([admit, forget, cell, emit], 1)))


@_kernel
def _thnn_fused_lstm_cell_backward_impl(
    grad_hy: Tensor | None, grad_cy: Tensor | None, cx: Tensor, cy: Tensor, workspace: Tensor, has_bias: bool
) -> tuple[Tensor | None, ...]:
    (admit, forget, cell, emit), squashed = _gates(workspace, None, 4), _wide(cy).tanh()
    of_output, of_state = (0 if each is None else each for each in (grad_hy, grad_cy))
    of_state = of_state + of_output * emit * (1 - squashed**2)
    parts = [
        of_state * cell * admit * (1 - admit),
        of_state * cx * forget * (1 - forget),
        of_state * admit * (1 - cell**2),
    ]
    of_gates = torch.cat([*parts, of_output * squashed * emit * (1 - emit)], 1).to(cx.dtype)
    return of_gates, (of_state * forget).to(cx.dtype), of_gates.sum(0) if has_bias else None


@_kernel
def _thnn_fused_gru_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    hx: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    given, hidden = _gates(input_gates, input_bias, 3), _gates(hidden_gates, hidden_bias, 3)
    reset, update = (given[0] + hidden[0]).sigmoid(), (given[1] + hidden[1]).sigmoid()
    new = (given[2] + reset * hidden[2]).tanh()
    return tuple(
        each.to(hx.dtype)
        for each in (new + update * (hx - new), torch.cat([reset, update, new, _wide(hx), hidden[2]], 1))
    )


@_kernel
def _thnn_fused_gru_cell_backward(grad_hy: Tensor, workspace: Tensor, has_bias: bool) -> tuple[Tensor | None, ...]:
    reset, update, new, hx, hidden = _gates(workspace, None, 5)
    of_new = grad_hy * (1 - update) * (1 - new**2)
    shared = [of_new * hidden * reset * (1 - reset), grad_hy * (hx - new) * update * (1 - update)]
    of_gates = [torch.cat([*shared, last], 1).to(grad_hy.dtype) for last in (of_new, of_new * reset)]
    return *of_gates, (grad_hy * update).to(grad_hy.dtype), *(each.sum(0) if has_bias else None for each in of_gates)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:
    """Every back end computes as the plain one does, once PyTorch has found that one of those that are enabled takes the arguments."""
    aten._fused_sdp_choice(query, key, value, mask, dropout, is_causal, **options)
    with sdpa_kernel(SDPBackend.MATH):
        arguments = (query, key, value, mask, dropout, is_causal)
        return aten.scaled_dot_product_attention.default._op_dk(
            torch.DispatchKey.CompositeImplicitAutograd, *arguments, **options
        )


def _without_cudnn(overload: Any, *arguments: Any) -> Any:
    was_enabled = torch._C._get_cudnn_enabled()
    torch._C._set_cudnn_enabled(False)
    try:
        return overload._op_dk(torch.DispatchKey.CompositeImplicitAutograd, *arguments)
    finally:
        torch._C._set_cudnn_enabled(was_enabled)


# These get tensors on the device. Without cuDNN, a recurrent layer's weights may stay where they are.
ON_DEVICE: dict[str, Kernel] = {
    "_use_cudnn_ctc_loss": lambda *_: False,
    "_use_cudnn_ctc_loss.Tensor": lambda *_: False,
    "_cudnn_rnn_flatten_weight": lambda weights, *_: weights[0].new_empty(0),
}
# These do too, and call other operators, which autograd follows.
COMPOSITES: dict[str, Kernel] = {"scaled_dot_product_attention": _attention} | {
    f"{name}.{form}": functools.partial(_without_cudnn, getattr(getattr(aten, name), form))
    for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")
    for form in ("input", "data")
}
