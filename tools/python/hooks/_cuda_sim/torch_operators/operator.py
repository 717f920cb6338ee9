"""Replaces the CUDA kernel of each of PyTorch's operators with a call of its CPU kernel, in place on the device's memory."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch  # type: ignore[import-not-found]

from . import capture, cuda_only, generators, rules, simulator, undefined
from .operands import CPU, Operand, alias, replace, tensors_in
from .simulator import READ, UNUSED, WRITTEN

Arguments = dict[str, Any]
Kernel = Callable[..., Any]
Values = Callable[[Operand], torch.Tensor]
_META = torch.device("meta")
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
        self.unread = {each.name for each in schema.arguments if each.is_out} | ({"self"} if rules.OVERWRITING.fullmatch(self.base) else set())
        # The dispatcher unwraps numbers that stand for tensors, and takes them back only for some operators.
        takes_numbers = torch._C._should_allow_numbers_as_tensors(self.base)
        self.wrapped = [each.name for each in schema.arguments if str(each.type) == "Tensor" and not takes_numbers]
        owners = {label: each.name for each in schema.arguments if each.alias_info for label in each.alias_info.before_set}
        # For each result, the argument that it is, if any.
        self.returned = [owners[min(each.alias_info.before_set)] if each.alias_info else None for each in schema.returns]
        self.is_random = "generator" in self.names or self.base == "native_dropout"
        self.is_widened, self.lacks = rules.WIDENED.fullmatch(self.base) and "out_dtype" not in self.names, rules.lacks_of(self.base)
        self.kernel: Kernel = cuda_only.KERNELS.get(name, self.overload)
        if name not in cuda_only.KERNELS and not any(torch._C._dispatch_has_kernel_for_dispatch_key(self.name, key) for key in _CPU_KEYS):
            simulator.refuse(self.name, "it has no kernel for the CPU")

    def compute(self, arguments: Arguments) -> Any:
        if self.is_widened and self._narrow_type(arguments):
            return self._compute_wide(arguments)
        try:
            return self.kernel(**arguments)
        except RuntimeError as error:
            is_lack = any(words in str(error) for words in ("not implemented for", "nsupported dtype", "support tensors of type"))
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


class Call:
    """One call of an operator. Its arguments have an `Operand` in place of each tensor on the device."""

    def __init__(self, operator: Operator, arguments: Arguments) -> None:
        self.operator, self.device = operator, None
        self.operands: list[Operand] = []
        self.mutated: list[Operand] = []
        self.arguments = {name: replace(value, torch.Tensor, functools.partial(self._add, name)) for name, value in arguments.items()}
        if self.device is None:
            self.device = torch.empty(0, device=arguments["device"]).device
        for name in operator.wrapped:
            if isinstance(number := arguments.get(name), (int, float, complex)):
                dtype = torch.result_type(tensors_in(arguments)[0], number)
                self.arguments[name] = torch.tensor(number, dtype=dtype, device=CPU)
        for lacks in operator.lacks:
            if lacks(self.operands[0].dtype):
                rules.lacking_type(operator.base, self.operands[0].dtype)
        if "device" in arguments:
            self.arguments["device"] = CPU
        self.queue: tuple[int, int] = (self.device.index, torch._C._cuda_getCurrentRawStream(self.device.index))
        self.is_capturing: bool = torch._C._cuda_isCurrentStreamCapturing()
        self.seed = generators.draw(arguments.get("generator"), self.queue[0], self.is_capturing) if operator.is_random else 0

    def _add(self, name: str, tensor: torch.Tensor) -> Operand | torch.Tensor:
        operator = self.operator
        if not tensor.is_cuda:
            if name in operator.mutable or tensor.dim() and not rules.may_be_on_host(operator.base, name):
                rules.mixed_devices(operator.name, self.device or torch.device("cuda", torch.cuda.current_device()), tensor.device)
            return tensor
        if self.device is None:
            self.device = tensor.device
        elif self.device != tensor.device and operator.base != "copy_":
            rules.mixed_devices(operator.name, self.device, tensor.device)
        self.operands.append(Operand(tensor, UNUSED if name in operator.unread else READ))
        if name in operator.mutable:
            self.mutated.append(self.operands[-1])
        return self.operands[-1]

    def _compute(self, value_of: Values, seed: int) -> tuple[Any, list[torch.Tensor]]:
        """Gives the result, and the outputs: the mutable arguments and then the new tensors."""
        values = {each: value_of(each) for each in self.operands}
        arguments = replace(self.arguments, Operand, values.get)
        if self.operator.is_random:
            arguments["generator"] = torch.Generator(CPU).manual_seed(seed)
        result = self.operator.compute(arguments)
        return result, [values[each] for each in self.mutated] + self.operator.fresh(result)

    def _compute_in_place(self, seed: int) -> tuple[Any, list[torch.Tensor]]:
        try:
            return self._compute(lambda each: each.host, seed)
        except RuntimeError as error:
            if "not resizable" not in str(error):
                raise
        # A tensor on the host cannot make its memory on the device grow.
        for each in self.mutated:
            each.host = each.laid_over(each.host.untyped_storage(), each.offset).clone()
        return self._compute(lambda each: each.host, seed)

    def _predict(self) -> tuple[Any, list[torch.Tensor]]:
        """Gives what `_compute` will, but with no values."""
        try:
            if self.operator.kernel is not self.operator.overload:
                return self._compute(lambda each: each.blank(CPU).zero_(), 0)
            values = {each: each.blank(_META) for each in self.operands}
            arguments = replace(self.arguments, Operand, values.get)
            result = self.operator.overload(**arguments | {name: value for name, value in [("generator", None), ("device", _META)] if name in arguments})
            return result, [values[each] for each in self.mutated] + self.operator.fresh(result)
        except NotImplementedError:
            simulator.refuse(self.operator.name, "the shapes of its results are not known while a graph is captured")

    def _place(self, arguments: Arguments, values: list[torch.Tensor]) -> list[torch.Tensor]:
        """Gives the tensor on the device for each output."""
        targets = tensors_in([value for name, value in arguments.items() if name in self.operator.mutable])
        for target, value in zip(targets, values):
            if target.shape != value.shape:
                target.resize_(value.shape).as_strided_(value.shape, torch.empty_like(value, device=_META).stride())
        is_plain = (value.layout == torch.strided and not value.is_quantized for value in values[len(targets) :])
        return targets + [
            torch.empty_like(value, device=self.device) if plain else value.to(self.device) for value, plain in zip(values[len(targets) :], is_plain)
        ]

    def _execute(self, queue: tuple[int, int], seed: int, place: Callable[[list[torch.Tensor]], list[Operand]]) -> Any:
        alias(queue, self.operands)
        is_undefined = any(each.is_undefined for each in self.operands)
        trials = undefined.try_fills(lambda value_of: self._compute(value_of, seed)[1]) if is_undefined else []
        result, values = self._compute_in_place(seed)
        outputs = place(values)
        alias(queue, outputs)
        for output, value in zip(outputs, values):
            if output.address and (output.host.data_ptr(), output.strides) != (value.data_ptr(), value.stride()):
                output.host.copy_(value.clone() if output.host.data_ptr() == value.data_ptr() else value)
        if trials:
            undefined.mark(outputs, trials)
        return result

    def run(self, arguments: Arguments) -> Any:
        targets: list[torch.Tensor] = []

        def place(values: list[torch.Tensor]) -> list[Operand]:
            targets[:] = self._place(arguments, values)
            return [Operand(each if each.layout == torch.strided and not each.is_quantized else _NOTHING, WRITTEN) for each in targets]

        if self.is_capturing:
            result, values = self._predict()
            capture.add_node(self.operator.name, self.queue[1], functools.partial(self._replay, place(values)))
        else:
            result = self._execute(self.queue, self.seed, place)
        fresh, returned = iter(targets[len(self.mutated) :]), self.operator.returned
        results = [
            arguments[owner] if owner else replace(each, torch.Tensor, lambda _: next(fresh))
            for each, owner in zip(result if len(returned) > 1 else [result], returned)
        ]
        return tuple(results) if len(results) > 1 else next(iter(results), None)

    def _replay(self, outputs: list[Operand], count: int) -> None:
        self._execute(simulator.IN_HOST_NODE, generators.mix(self.seed, count), lambda _: outputs)


_NOTHING = torch.empty(0, device=CPU)
_operator = functools.cache(Operator)


def _run(name: str, /, *positional: Any, **named: Any) -> Any:
    operator = _operator(name)
    arguments = dict(zip(operator.names, positional), **named)
    # The program's modes and its autocast have had their turn at this call.
    with torch._C.DisableTorchFunction(), torch._C._DisableAutocast(), torch._C._AutoDispatchBelowADInplaceOrView():
        if not simulator.IS_TRACED:
            return Call(operator, arguments).run(arguments)
        with simulator.named_range(operator.name):
            return Call(operator, arguments).run(arguments)


def _copy(target: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    """PyTorch's own copy needs a kernel only to convert or to rearrange between two tensors on devices."""
    if isinstance(source, torch.Tensor) and target.is_cuda and source.is_cuda and not source._is_zerotensor():
        is_alike = (target.dtype, target.shape, target.is_conj(), target.is_neg()) == (source.dtype, source.shape, source.is_conj(), source.is_neg())
        if not (is_alike and target.is_contiguous() and source.is_contiguous()):
            if target.device == source.device:
                return _run("copy_", target, source)
            # The copy of bytes orders the two devices' streams.
            staged = torch.empty(source.shape, dtype=source.dtype, device=target.device)
            return target.copy_(staged.copy_(source.resolve_conj().resolve_neg().contiguous()))
    elif not isinstance(source, torch.Tensor):
        return target.fill_(source)
    return torch.ops.aten.copy_.default._op_dk(torch.DispatchKey.CompositeExplicitAutograd, target, source, non_blocking)


def _is_view(name: str) -> bool:
    base, _, overload = name.partition(".")
    return any(each.alias_info and not each.alias_info.is_write for each in torch._C._get_schema(f"aten::{base}", overload).returns)


def register(library: torch.library.Library) -> None:
    names = [name[6:] for name in torch._C._dispatch_get_registrations_for_dispatch_key("CUDA") if name.startswith("aten::")]
    kernels: dict[str, Kernel] = {
        name: functools.partial(_run, name)
        for name in [*names, *rules.ALSO_REPLACED]
        if not rules.KEPT.fullmatch(name.partition(".")[0]) and not _is_view(name)
    }
    for name, kernel in (kernels | {"copy_": _copy} | cuda_only.ON_DEVICE).items():
        library.impl(name, kernel, "CUDA")
    for name, kernel in cuda_only.COMPOSITES.items():
        for key in ("CUDA", "AutogradCUDA"):
            library.impl(name, kernel, key)
