"""Gives a narrow float back the digits that were written: 5.1, not 5.099999904632568."""

from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray


def as_written(values: NDArray[Any], narrow: np.dtype[Any]) -> NDArray[np.float64]:
    """Each float that the narrow type holds exactly, as the shortest decimal that rounds to it.

    That is the number that ranges, categories and tree splits were learnt from. Whole numbers,
    and numbers that were never rounded to the type, stay as they are.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        wide, rounded = values.astype(np.float64), values.astype(narrow)
        blurred = (rounded == wide) & (wide != np.floor(wide))
    if not blurred.any():
        return wide
    if narrow.itemsize == 4:
        # orjson finds these digits many times sooner than NumPy, but takes float16 for float32.
        digits = orjson.dumps(rounded[blurred], option=orjson.OPT_SERIALIZE_NUMPY)
        wide[blurred] = orjson.loads(digits)
    else:
        distinct, places = np.unique(rounded[blurred], return_inverse=True)
        wide[blurred] = distinct.astype(str).astype(np.float64)[places]
    return wide
