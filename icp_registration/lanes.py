"""Vectors of 32 float32 numbers for compiled code, which LLVM maps to any processor's registers.

A search of the tree takes a few short vector steps between unpredictable branches. Written as
loops, some of them are unrolled into scalar code, which ones depending on LLVM's version.

`+`, `-` and `*` work lane by lane, and a number on their right stands for 32 copies of itself.
`<=` gives ones and zeros. Nothing here can be called outside compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

COUNT = 32
Lanes = Any
"""For annotations: only Numba knows the type."""
_intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

_WORD = ir.IntType(32)
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), COUNT), ir.VectorType(_WORD, COUNT)
_FUSED = ("contract",)


class _Vector(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"lanes{count}")
        self.layout = ir.VectorType(ir.FloatType(), count)


_LANES, _TALLY, _ARRAY = _Vector(COUNT), _Vector(8), types.float32[::1]
extending.register_model(_Vector)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, kind.layout)
)


@_intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The 32 numbers of a 1D array from place `at` on."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, *values), align=4)

    return _LANES(_ARRAY, types.uint64), emit


@_intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, *values[:2]), align=4)
        return context.get_dummy_value()

    return types.none(_ARRAY, types.uint64, _LANES), emit


@_intrinsic
def clamped(_: Any, value: Any, low: Any, high: Any) -> Any:
    """In each lane, the number between `low` and `high` that is nearest to `value`."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        value, low, high = _copies(builder, values[0]), values[1], values[2]
        value = builder.select(builder.fcmp_ordered(">", value, low), value, low)
        return builder.select(builder.fcmp_ordered("<", value, high), value, high)

    return _LANES(types.float32, _LANES, _LANES), emit


@_intrinsic
def new_tally(_: Any) -> Any:
    """A zero to which lanes can be added. It takes a quarter of their registers."""
    return _TALLY(), lambda *_: _TALLY.layout(None)


@_intrinsic
def total(_: Any, tally: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        start = ir.FloatType()(-0.0)
        add = _declared(builder, "vector.reduce.fadd.v8f32", start.type, start.type, _TALLY.layout)
        return builder.call(add, [start, *values], fastmath=("reassoc",))

    return types.float32(_TALLY), emit


@_intrinsic
def least_key(_: Any, lanes: Any, lowest: Any) -> Any:
    """The least key from `lowest` on; if there is none, the least of all. No lane is negative.

    A key is a number's bits, with its lane's index in place of the last five. So keys are in the
    order of their numbers, and one integer minimum finds both a number and its lane.
    """

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        bits = builder.and_(builder.bitcast(values[0], _WORDS), _WORDS([-COUNT] * COUNT))
        keys = builder.or_(bits, _WORDS(list(range(COUNT))))
        wrapped = builder.sub(keys, _copies(builder, values[1]))  # Lower ones become the largest.
        least = _declared(builder, "vector.reduce.umin.v32i32", _WORD, _WORDS)
        return builder.add(builder.call(least, [wrapped]), values[1])

    return types.uint32(_LANES, types.uint32), emit


@_intrinsic
def lanes_within(_: Any, lanes: Any, limit: Any) -> Any:
    """A word with a bit set for each lane that is at most `limit`."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        within = builder.fcmp_ordered("<=", values[0], _copies(builder, values[1]))
        return builder.zext(builder.bitcast(within, _WORD), ir.IntType(64))

    return types.uint64(_LANES, types.float32), emit


@_intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The index of the lowest set bit of a word that has one."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.uint64(types.uint64), emit


def _address(context: Any, builder: Any, array: Any, at: Any) -> Any:
    parts = context.make_array(_ARRAY)(context, builder, array)
    if context.enable_boundscheck:
        for place in at, builder.add(at, at.type(COUNT - 1)):
            cgutils.do_boundscheck(context, builder, place, parts.nitems)
    return builder.bitcast(builder.gep(parts.data, [at]), _FLOATS.as_pointer())


def _copies(builder: Any, value: Any) -> Any:
    blank = ir.VectorType(value.type, COUNT)(None)
    first = builder.insert_element(blank, value, _WORD(0))
    return builder.shuffle_vector(first, blank, _WORDS(None))


def _declared(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, arguments)
    return cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")


def _operator(symbol: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = values
        if signature.args[1] != _LANES:
            right = _copies(builder, context.cast(builder, right, signature.args[1], types.float32))
        if signature.args[0] == _LANES:
            return emit(builder, left, right)
        for start in range(0, COUNT, 8):
            places = ir.VectorType(_WORD, 8)(list(range(start, start + 8)))
            left = emit(builder, left, builder.shuffle_vector(right, right, places))
        return left

    extending.type_callable(symbol)(lambda _: lambda a, b: a if isinstance(a, _Vector) else None)
    for right in _Vector, types.Number:
        extending.lower_builtin(symbol, _Vector, right)(lower)


_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_operator(
    operator.le, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<=", a, b), _FLOATS)
)
