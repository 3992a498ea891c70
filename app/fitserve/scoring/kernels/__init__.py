"""Loads the C kernels in this folder, and declares their functions.

The C trusts its arguments. Whoever calls it has checked every index and size.
"""

import ctypes
from ctypes import c_bool, c_int64, c_void_p
from struct import pack
from typing import Any

import numpy as np
from numpy.ctypeslib import ndpointer
from numpy.typing import NDArray

from fitserve.scoring.kernels.build import LIBRARY

if not LIBRARY.exists():
    raise ImportError(
        "fitserve's C kernels are not built, or their source has changed. Install fitserve again. "
        f"In a checkout, run: python {LIBRARY.with_name('build.py')}"
    )


class Struct:
    """A C struct of pointers, `int64_t` and `double`, from its fields in the order of the C.

    It keeps alive the arrays and structs that it points to. None is a null pointer.
    """

    def __init__(self, **fields: "Field") -> None:
        self._kept: list[Any] = []
        codes, values = zip(*map(self._field, fields.values()), strict=True)
        self._as_parameter_ = pack("".join(codes), *values)

    def __bytes__(self) -> bytes:
        return self._as_parameter_

    def _field(self, value: "Field") -> tuple[str, int | float]:
        if isinstance(value, Struct):
            self._kept.append(value)
            value = np.frombuffer(bytes(value), np.int64).copy()
        if isinstance(value, np.ndarray):
            self._kept.append(np.ascontiguousarray(value))
            return "P", self._kept[-1].ctypes.data
        return ("P", 0) if value is None else ("d" if isinstance(value, float) else "q", value)


Field = NDArray[Any] | Struct | int | float | None


def records(**fields: NDArray[Any]) -> NDArray[np.void]:
    """An array of C structs, from an array for each of their fields."""
    layout = np.dtype([(name, values.dtype) for name, values in fields.items()], align=True)
    return np.rec.fromarrays(list(fields.values()), dtype=layout)


def has_form(array: NDArray[Any], dtype: type, *shape: int | None) -> bool:
    """Whether an array has this type and shape, in which None is any length."""
    lengths = zip(shape, array.shape, strict=False)
    fits = array.ndim == len(shape) and all(wanted in (None, own) for wanted, own in lengths)
    return fits and array.dtype == dtype


def _declared(library: ctypes.CDLL, floats: Any, integers: Any) -> ctypes.CDLL:
    """The library with its functions' results and arguments. A struct is passed by its address."""
    struct, text, size = c_void_p, c_void_p, c_int64
    signatures: dict[str, list[Any]] = {
        "score_trees": [c_bool, struct, floats, size, floats],
        "explain_trees": [c_bool, struct, struct, floats, size, floats, floats],
        "look_up_crosses": [None, struct, size, floats, size, size],
        "float32_link": [None, size, floats, size, size, floats],
        "index_terms": [None, struct],
        "find_terms": [size, struct, text, size, c_void_p],
        "count_text": [size, struct, text, size, integers, floats],
        "count_texts": [c_bool, struct, text, integers, size, integers, floats, integers],
        "dot_terms": [None, struct, c_void_p, integers, floats, size, floats],
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


batch = _declared(
    ctypes.CDLL(str(LIBRARY)), ndpointer(np.float64, flags="C"), ndpointer(np.int64, flags="C")
)
"""The kernels for NumPy's arrays. They let go of the GIL."""

row = _declared(ctypes.PyDLL(str(LIBRARY)), c_void_p, c_void_p)
"""The kernels for one row, in bytes and ctypes' own arrays, which are much cheaper to pass.

They keep the GIL, since winning it back from a busy thread takes milliseconds.
"""
