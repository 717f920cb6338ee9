"""Describes an operator, and computes it on tensors of the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch  # type: ignore[import-not-found]

from . import cuda_only, rules, simulator
from .operands import replace, tensors_in

Arguments = dict[str, Any]
Kernel = Callable[..., Any]
_CPU_KEYS = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional", "CompositeImplicitAutograd")


def _overload(name: str) -> Any:
    base, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, base), overload or "default")


class Operator:
    """What an overload's schema and the rules say about it."""

    def __init__(self, name: str) -> None:
        self.name, self.base, self.overload = f"aten::{name}", name.partition(".")[0], _overload(name)
        schema = self.overload._schema
        self.names: list[str] = [each.name for each in schema.arguments]
        self.mutable = {each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write}
        self.unread = {each.name for each in schema.arguments if each.is_out} | (
            {"self"} if rules.OVERWRITING.fullmatch(self.base) else set()
        )
        # The dispatcher unwraps numbers that stand for tensors, and takes them back only for some operators.
        takes_numbers = torch._C._should_allow_numbers_as_tensors(self.base)
        self.wrapped = [each.name for each in schema.arguments if str(each.type) == "Tensor" and not takes_numbers]
        owners = {
            label: each.name for each in schema.arguments if each.alias_info for label in each.alias_info.before_set
        }
        # For each result, the argument that it is, if any.
        self.returned = [
            owners[min(each.alias_info.before_set)] if each.alias_info else None for each in schema.returns
        ]
        self.is_random = "generator" in self.names or self.base == "native_dropout"
        self.is_widened, self.lacks = (
            rules.WIDENED.fullmatch(self.base) and "out_dtype" not in self.names,
            rules.lacks_of(self.base),
        )
        self.kernel: Kernel = cuda_only.KERNELS.get(name, self.overload)
        if name not in cuda_only.KERNELS and not any(
            torch._C._dispatch_has_kernel_for_dispatch_key(self.name, key) for key in _CPU_KEYS
        ):
            simulator.refuse(self.name, "it has no kernel for the CPU")

    def compute(self, arguments: Arguments) -> Any:
        if self.is_widened and self._narrow_type(arguments):
            return self._compute_wide(arguments)
        try:
            return self.kernel(**arguments)
        except RuntimeError as error:
            is_lack = any(
                words in str(error) for words in ("not implemented for", "nsupported dtype", "support tensors of type")
            )
            if not is_lack or not self._narrow_type(arguments) or rules.NO_HALVES.fullmatch(self.base):
                raise
        return self._compute_wide(arguments)

    def _narrow_type(self, arguments: Arguments) -> torch.dtype | None:
        """Returns the type of half precision that the operands have, unless their types differ in a way that the kernel should judge."""
        types = {each.dtype for each in tensors_in(arguments) if each.is_floating_point() or each.is_complex()}
        return next(iter(types & rules.NARROW.keys()), None) if len({each.to_real() for each in types}) == 1 else None

    def _compute_wide(self, arguments: Arguments) -> Any:
        real = self._narrow_type(arguments).to_real()  # type: ignore[union-attr]
        narrowed = {wide: narrow for narrow, wide in rules.NARROW.items() if narrow.to_real() == real}
        wide = replace(arguments, torch.Tensor, lambda each: each.to(rules.NARROW.get(each.dtype, each.dtype)))
        result = self.kernel(**wide)
        for name in self.mutable:
            for target, value in zip(tensors_in(arguments.get(name)), tensors_in(wide.get(name))):
                target.resize_(value.shape).copy_(value)
        return replace(result, torch.Tensor, lambda each: each.to(narrowed.get(each.dtype, each.dtype)))

    def fresh(self, result: Any) -> list[torch.Tensor]:
        """Returns the tensors of a result that are not arguments."""
        results = result if len(self.returned) > 1 else [result]
        return tensors_in([each for each, owner in zip(results, self.returned) if owner is None])
