"""Runs of float32 that a kernel adds and multiplies as one value, for loops that numba does not vectorise by itself.

LLVM cuts a run into whatever registers the processor has. Arrays are contiguous, and are indexed as if flat.
numba's cache does not notice a change to this file: delete the cached kernels after making one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_FLOATS, _INDICES = (ir.VectorType(element, LANES) for element in (ir.FloatType(), ir.IntType(32)))


class _Run(types.Type):
    """A run, as numba's type."""


_RUN = _Run("run")
register_model(_Run)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _typed_load(_: Any, array: Any, start: Any, count: Any) -> Any:
    """The run from `start` on. No more than `count` values are read, and the rest are 0."""

    def write(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        address, run = _address(context, builder, array, *given[:2]), cgutils.alloca_once(builder, _FLOATS)
        with _if_whole(builder, given[2]) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=4), run)
            with part:
                builder.store(_masked(builder, "load", address, given[2], _FLOATS(None)), run)
        return builder.load(run)

    return _RUN(array, types.intp, types.intp), write


def _typed_store(_: Any, array: Any, start: Any, run: Any, count: Any) -> Any:
    """Write a run from `start` on, but no more than `count` values."""

    def write(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address = _address(context, builder, array, *given[:2])
        with _if_whole(builder, given[3]) as (whole, part):
            with whole:
                builder.store(given[2], address, align=4)
            with part:
                _masked(builder, "store", address, given[3], given[2])

    return types.void(array, types.intp, _RUN, types.intp), write


def _typed_prefetch(_: Any, array: Any, start: Any) -> Any:
    """Have the processor fetch a run that is needed soon. It may lie outside the array."""

    def write(context: Any, builder: Any, signature: Any, given: Any) -> None:
        to_read, into_nearest_cache, as_data = map(_INDICES.element, (0, 3, 1))
        address = _address(context, builder, array, *given)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, to_read, into_nearest_cache, as_data])

    return types.void(array, types.intp), write


def _typed_zeros(_: Any) -> Any:
    return _RUN(), lambda *_: _FLOATS(None)


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    assert kind.dtype == types.float32 and kind.layout == "C", kind
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, _FLOATS.as_pointer())


def _if_whole(builder: Any, count: Any) -> Any:
    """Some processors have no masked loads and stores, so those are kept for the ends of rows."""
    return builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True)


def _masked(builder: Any, action: str, address: Any, count: Any, run: Any) -> Any:
    limit = _in_each_lane(builder, builder.trunc(count, _INDICES.element))
    place = [address, _INDICES.element(4), builder.icmp_signed("<", _INDICES(list(range(LANES))), limit)]
    result, arguments = (_FLOATS, [*place, run]) if action == "load" else (ir.VoidType(), [run, *place])
    return _call(builder, f"llvm.masked.{action}.v{LANES}f32.p0", result, arguments)


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _in_each_lane(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INDICES.element(0))
    return builder.shuffle_vector(vector, vector, _INDICES(None))


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    """Either side may be a single float32."""

    def write(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return getattr(builder, instruction)(*(_in_each_lane(builder, each) for each in given), flags=("contract",))

    apply = intrinsic(lambda _, left, right: (_RUN(left, right), write))

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba wants the two signatures to be equal
        fits = _RUN in (left, right) and {left, right} <= {_RUN, types.float32}
        return (lambda left, right: apply(left, right)) if fits else None

    for each in operators:
        overload(each)(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
load: Any = intrinsic(_typed_load)
store: Any = intrinsic(_typed_store)
prefetch: Any = intrinsic(_typed_prefetch)
zeros: Any = intrinsic(_typed_zeros)
