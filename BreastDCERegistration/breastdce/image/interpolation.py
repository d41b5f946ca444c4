"""Cubic B-spline interpolation of an image (Unser, Aldroubi and Eden 1993), with the image mirrored at its borders."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from breastdce._runtime.compiled import inlined, kernel
from breastdce._runtime.lanes import LANES, load, prefetch, store
from breastdce._runtime.threads import in_parallel, slabs

F32, U64 = np.float32, np.uint64
POLE = F32(np.sqrt(3) - 2)
POLE_REACH = 12  # samples after which the pole's powers vanish in float32


class Interpolator:
    """An image that can be read between its voxels. Beyond the outermost voxels it keeps their values."""

    def __init__(self, values: np.ndarray) -> None:
        # One coefficient of padding before each axis and two after it spare the kernel all index checks.
        depth, height, width = values.shape
        self._padded = padded = np.empty((depth + 3, height + 3, width + 3), F32)

        def within_slices(slab: slice) -> None:
            padded[1:][slab, 1:-2, 1:-2] = values[slab]
            _prefilter_slices(padded, slab.start + 1, slab.stop + 1)

        in_parallel(within_slices, slabs(depth, height * width))
        in_parallel(lambda rows: _prefilter_across(padded, rows.start, rows.stop), slabs(height + 3, depth * width))

    def read(
        self, lattice: np.ndarray, per_mm: np.ndarray, offsets: np.ndarray, out: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values at the indices `lattice @ (k, j, i, 1) + per_mm @ offsets[:, k, j, i]`, on the calling thread.

        The second array is 1 for a point among the voxel centres, and falls to 0 one voxel beyond them. Both are
        written into `out`, if it is given.
        """
        values, inside = np.empty((2, *offsets.shape[1:]), F32) if out is None else out
        matrices = (np.ascontiguousarray(array, F32) for array in (lattice, per_mm, offsets))
        _read(self._padded, *matrices, values, inside)
        return values, inside


@kernel
def _prefilter_slices(padded: np.ndarray, first: int, stop: int) -> None:
    flat, (_, height, width) = padded.reshape(-1), padded.shape
    for k in range(first, stop):
        for j in range(1, height - 2, LANES):
            _prefilter(flat, (k * height + j) * width + 1, width - 3, 1, min(LANES, height - 2 - j), width)
        _prefilter(flat, (k * height + 1) * width, height - 3, width, width, 1)


@kernel
def _prefilter_across(padded: np.ndarray, first: int, stop: int) -> None:
    flat, (depth, height, width) = padded.reshape(-1), padded.shape
    for j in range(first, stop):
        _prefilter(flat, (height + j) * width, depth - 3, height * width, width, 1)


@inlined
def _prefilter(flat: np.ndarray, start: int, count: int, step: int, lines: int, apart: int) -> None:
    """Turn `count` samples, `step` from one another, into spline coefficients with their padding, in several lines."""
    period, end = max(2 * count - 2, 1), start + (count - 1) * step
    if count > 1:
        _combine(flat, start - step, F32(0), start, F32(0), start, lines, apart)
        for index in range(POLE_REACH - 1, -1, -1):  # the padding takes what the mirrored samples before it leave
            mirrored = start + min(index % period, period - index % period) * step
            _combine(flat, start - step + step * (index == 0), F32(6), mirrored, POLE, start - step, lines, apart)
        for at in range(start + step, end + 1, step):
            _combine(flat, at, F32(6), at, POLE, at - step, lines, apart)
        last = POLE / (POLE * POLE - F32(1))
        _combine(flat, end, last, end, last * POLE, end - step, lines, apart)
        for at in range(end - step, start - 1, -step):
            _combine(flat, at, -POLE, at, POLE, at + step, lines, apart)
    for index in (-1, count, count + 1):
        mirrored = start + min(index % period, period - index % period) * step
        _combine(flat, start + index * step, F32(1), mirrored, F32(0), mirrored, lines, apart)


@inlined
def _combine(flat: np.ndarray, to: int, a: float, first: int, b: float, second: int, lines: int, apart: int) -> None:
    """`flat[to] = a * flat[first] + b * flat[second]`, in each line."""
    if apart == 1:
        for at in range(0, lines, LANES):
            left = lines - at
            store(flat, to + at, a * load(flat, first + at, left) + b * load(flat, second + at, left), left)
    else:
        for at in range(0, lines * apart, apart):
            flat[U64(to + at)] = a * flat[U64(first + at)] + b * flat[U64(second + at)]


@kernel
def _read(
    padded: np.ndarray,
    lattice: np.ndarray,
    per_mm: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    inside: np.ndarray,
) -> None:
    depth, height, width = values.shape
    strides = (padded.shape[1] * padded.shape[2], padded.shape[2], 1)
    starts, fractions = np.empty(width, np.int64), np.empty((3, width), F32)
    flat = padded.reshape(-1)
    for k in range(depth):
        for j in range(height):
            row_inside = inside[k, j]
            for i in range(width):
                starts[i], row_inside[i] = 0, 1
            for axis in range(3):  # whole rows at a time, which the compiler turns into vector instructions
                first, step = lattice[axis, 0] * F32(k) + lattice[axis, 1] * F32(j) + lattice[axis, 3], lattice[axis, 2]
                a, b, c = per_mm[axis, 0], per_mm[axis, 1], per_mm[axis, 2]
                last, stride = F32(padded.shape[axis] - 4), np.int32(strides[axis])
                for i in range(width):
                    index = first + step * F32(np.int32(i))
                    index += a * offsets[0, k, j, i] + b * offsets[1, k, j, i] + c * offsets[2, k, j, i]
                    held = index if index > F32(0) else F32(0)
                    held = held if held < last else last
                    row_inside[i] = max(min(row_inside[i], F32(1) - abs(index - held)), F32(0))
                    starts[i] += np.int64(np.int32(held)) * stride
                    fractions[axis, i] = held - F32(np.int32(held))
            for i in range(width):
                prefetch(flat, starts[i] + (i & 3) * strides[0] + 5 * strides[1])  # for the row after the next
                values[k, j, i] = _blend(
                    flat, starts[i], strides[0], strides[1], fractions[0, i], fractions[1, i], fractions[2, i]
                )


# Row p holds the factor of t**p in the weights of the four nearest coefficients.
_WEIGHT_POLYNOMIALS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


def _typed_blend(typing: Any, flat: Any, start: Any, per_slice: Any, per_row: Any, tk: Any, tj: Any, ti: Any) -> Any:
    """The weighted sum of the 4 x 4 x 4 coefficients from `start` on, at the fractions `tk`, `tj` and `ti`.

    Written as LLVM code because numba does not find the four-wide loads by itself.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, first, slice_step, row_step, *fractions = arguments
        data = context.make_array(signature.args[0])(context, builder, array).data
        four, lanes, fused = ir.VectorType(ir.FloatType(), 4), ir.VectorType(ir.IntType(32), 4), ("contract",)

        def spread(vector: Any, lane: int) -> Any:
            return builder.shuffle_vector(vector, vector, lanes([lane] * 4))

        def weights(fraction: Any) -> Any:
            t = spread(builder.insert_element(four(None), fraction, ir.IntType(32)(0)), 0)
            total = four(_WEIGHT_POLYNOMIALS[3].tolist())
            for factors in _WEIGHT_POLYNOMIALS[2::-1]:
                total = builder.fadd(builder.fmul(total, t, flags=fused), four(factors.tolist()), flags=fused)
            return total

        def mix(vectors: list[Any], by: Any) -> Any:
            total, *rest = (builder.fmul(vector, spread(by, n), flags=fused) for n, vector in enumerate(vectors))
            for product in rest:
                total = builder.fadd(total, product, flags=fused)
            return total

        def row(k: int, j: int) -> Any:
            offset = builder.add(builder.mul(slice_step, first.type(k)), builder.mul(row_step, first.type(j)))
            address = builder.gep(data, [builder.add(first, offset)])
            return builder.load(builder.bitcast(address, four.as_pointer()), align=4)

        across, down, along = map(weights, fractions)
        products = builder.fmul(mix([mix([row(k, j) for j in range(4)], down) for k in range(4)], across), along)
        halves = builder.fadd(products, builder.shuffle_vector(products, products, lanes([2, 3, 0, 1])))
        return builder.extract_element(builder.fadd(halves, spread(halves, 1)), ir.IntType(32)(0))

    return types.float32(flat, *[types.int64] * 3, *[types.float32] * 3), generate


_blend: Any = intrinsic(_typed_blend)
