"""Cubic B-spline interpolation of an image (Unser, Aldroubi and Eden 1993), with the image mirrored at its borders."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from breastdce._runtime.compiled import kernel
from breastdce._runtime.threads import in_parallel, slabs

F32 = np.float32
POLE = F32(np.sqrt(3) - 2)
POLE_REACH = 12  # samples after which the pole's powers vanish in float32


class Interpolator:
    """An image that can be read between its voxels. Beyond the outermost voxels it keeps their values."""

    def __init__(self, values: np.ndarray) -> None:
        # One coefficient of padding before each axis and two after it spare the kernel all index checks.
        self._padded = np.empty([count + 3 for count in values.shape], F32)
        inner = self._padded[1:-2, 1:-2, 1:-2]

        def within_slices(slab: slice) -> None:
            inner[slab] = values[slab]
            _prefilter(inner[slab])
            _prefilter(inner[slab].swapaxes(1, 2))

        in_parallel(within_slices, slabs(len(values), values[0].size))
        in_parallel(lambda rows: _prefilter(inner[:, rows].swapaxes(0, 1)), slabs(inner.shape[1], inner[:, 0].size))
        for axis, count in enumerate(values.shape):
            lines, mirrored = self._padded.swapaxes(0, axis), np.pad(np.arange(count), (1, 2), "reflect") + 1
            lines[[0, -2, -1]] = lines[mirrored[[0, -2, -1]]]

    def read(self, lattice: np.ndarray, per_mm: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values at the indices `lattice @ (k, j, i, 1) + per_mm @ offsets[:, k, j, i]`, on the calling thread.

        The second array is 1 for a point among the voxel centres, and falls to 0 one voxel beyond them.
        """
        values, inside = np.empty((2, *offsets.shape[1:]), F32)
        matrices = (np.ascontiguousarray(array, F32) for array in (lattice, per_mm, offsets))
        _read(self._padded, *matrices, values, inside)
        return values, inside


@kernel
def _prefilter(lines: np.ndarray) -> None:
    """Turn samples into spline coefficients along the middle axis, in place."""
    groups, count, lanes = lines.shape
    if count == 1:
        return
    period = 2 * count - 2
    for group in range(groups):
        for lane in range(lanes):
            total, power = F32(0), F32(6)
            for step in range(POLE_REACH):
                folded = step % period
                total += power * lines[group, min(folded, period - folded), lane]
                power *= POLE
            lines[group, 0, lane] = total
        for index in range(1, count):
            for lane in range(lanes):
                lines[group, index, lane] = F32(6) * lines[group, index, lane] + POLE * lines[group, index - 1, lane]
        for lane in range(lanes):
            last = lines[group, count - 1, lane] + POLE * lines[group, count - 2, lane]
            lines[group, count - 1, lane] = last * POLE / (POLE * POLE - F32(1))
        for index in range(count - 2, -1, -1):
            for lane in range(lanes):
                lines[group, index, lane] = POLE * (lines[group, index + 1, lane] - lines[group, index, lane])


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
