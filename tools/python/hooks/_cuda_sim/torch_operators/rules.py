"""Says where PyTorch's CUDA kernels differ from its CPU kernels, in what they accept. Each pattern is for an operator's whole name."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NoReturn

import torch  # type: ignore[import-not-found]


def _names(names: str) -> re.Pattern[str]:
    return re.compile("|".join(names.split()))


# The types of half precision, each with the type that it is computed in.
NARROW = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.complex32: torch.complex64}
# These launch no kernel: they allocate, copy bytes, change a tensor's layout, or choose among other operators. Views are kept too.
KEPT = _names(r"""
    empty empty_strided _efficientzerotensor resize_ set_ is_set_to record_stream _local_scalar_dense is_pinned _pin_memory
    _fused_sdp_choice _cudnn_init_dropout_state _(empty|make)_.*quantized.* _nested_(view|get|compute)_.* _resize_output_
    _use_miopen_.*
""")
# Their kernels are for every device, and yet reach those for CUDA without the dispatcher.
ALSO_REPLACED = ("convolution", "convolution_backward")
# They write their first argument without reading it.
OVERWRITING = _names(
    "copy_ fill_ zero_ uniform_ normal_ random_ bernoulli_ exponential_ cauchy_ log_normal_ geometric_"
)
# The CPU has these operators for some types that CUDA lacks.
_LACKS: dict[re.Pattern[str], Callable[[torch.dtype], bool]] = {
    _names(r"""
        mm bmm addmm_? addbmm_? baddbmm_? addmv_? v?dot _addmm_activation convolution(_backward)? slow_conv.* _slow_conv.* addcdiv_?
        (adaptive_)?(max|avg)_pool[23]d(_with_indices)? _upsample_bi.* upsample_(bi|tri|linear).* native_dropout(_backward)? _fused_rms_norm
    """): lambda dtype: not (dtype.is_floating_point or dtype.is_complex),
    _names("igammac?_? histc _linalg_svd"): lambda dtype: dtype in NARROW,
    _names("silu_? scatter_reduce_? searchsorted native_dropout_backward"): lambda dtype: dtype.is_complex,
    _names("searchsorted"): lambda dtype: dtype == torch.bool,
}
# CUDA sums their products in f32. The CPU does too, but slowly.
WIDENED = _names(
    "mm bmm addmm_? addbmm_? baddbmm_? addmv_? v?dot _addmm_activation convolution(_backward)? native_group_norm.*"
)
# Neither has half precision for these. For any other, the CPU's lack of it is made up for in f32.
NO_HALVES = _names(r"""
    _?linalg_.* cholesky.* _cholesky.* geqrf ormqr triangular_solve lu_unpack special_(?!entr|i[01]e?$|xlog1py).* i?gammac?_?
    _cdist_.* _pdist_.* _ctc_loss.* polar complex nextafter_? histc _histogram.* bincount
""")
# Some arguments of these may be on the CPU whatever their size.
_HOST_ARGUMENTS = {"indices": _names("index _index_put_impl_ _unsafe_index"), "scalars": _names("_foreach_.*")}
_HOST_ARGUMENTS |= dict.fromkeys(("input_lengths", "target_lengths"), _names("_ctc_loss.*"))


def may_be_on_host(operator: str, argument: str) -> bool:
    return argument in _HOST_ARGUMENTS and bool(_HOST_ARGUMENTS[argument].fullmatch(operator))


def mixed_devices(operator: str, first: torch.device, second: torch.device) -> NoReturn:
    raise RuntimeError(
        f"Expected all tensors to be on the same device, but found at least two devices, {first} and {second}! ({operator})"
    )


def lacks_of(operator: str) -> list[Callable[[torch.dtype], bool]]:
    return [lacks for names, lacks in _LACKS.items() if names.fullmatch(operator)]


def lacking_type(operator: str, dtype: torch.dtype) -> NoReturn:
    name = torch.empty(0, dtype=dtype, device="cpu").type().removeprefix("torch.").removesuffix("Tensor")
    raise NotImplementedError(f"\"{operator}_cuda\" not implemented for '{name}'")
