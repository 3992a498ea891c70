"""The program that holds a model and calls functions on it, until its input closes.

Its Python may be as old as 3.9, and need not have fitserve. So this file, and each that it is asked
to import, uses only the standard library and the model's own libraries.
"""

from __future__ import annotations

import os
import pickle
import sys
import types
import warnings
from pathlib import Path
from typing import IO

PROTOCOL = 5


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    model = None
    while True:
        try:
            request = pickle.load(requests)
        except EOFError:
            return
        try:
            # This imports the function's module, which may fail too.
            opens, function, arguments = pickle.loads(request)
            if opens:
                model, result = function(*arguments), None
            else:
                result = function(model, *arguments)
            reply = pickle.dumps((result, None), PROTOCOL)
        except Exception as error:  # A model can raise anything.
            reply = pickle.dumps((None, (type(error).__name__, str(error))), PROTOCOL)
        replies.write(reply)
        replies.flush()


def main() -> None:
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    # This lends it fitserve's files, and none of the packages that are installed beside them.
    # The packages are left empty, since an `__init__.py` may need more than this Python has.
    for file in here.parent.rglob("__init__.py"):
        name = ".".join(file.parent.relative_to(here.parents[1]).parts)
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(file.parent)]
    warnings.simplefilter("ignore")
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # A model may print, which must not reach the replies.
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1):
        os.dup2(nothing, stream)
    serve(requests, replies)


if __name__ == "__main__":
    main()
