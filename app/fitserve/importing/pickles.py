"""Opens a user's pickled pipeline. This is the only place where fitserve opens a pickle."""

import hashlib
import io
import warnings
from pathlib import Path
from typing import Any

import joblib
import sklearn
from sklearn.exceptions import InconsistentVersionWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from fitserve.errors import CannotCompile, UsageError, quoted, shortened

_LIBRARIES = ("sklearn", "numpy", "scipy", "pandas", "_loss")


def open_pipeline(path: Path) -> tuple[Any, str]:
    """The fitted pipeline in a file, and the file's SHA-256. This runs any code in the file."""
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Check the path.")
    content = path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", InconsistentVersionWarning)
            pipeline = joblib.load(io.BytesIO(content))
    except InconsistentVersionWarning as other:
        saved = shortened(str(other.original_sklearn_version), 20)
        raise CannotCompile(
            f"{path.name} was saved by scikit-learn {saved}, and this is {sklearn.__version__}, "
            f"which may read it wrongly. Import it where scikit-learn=={saved} is installed "
            "(fitserve needs 1.9 or newer), or fit it again with this version. Once imported, it "
            "is served without scikit-learn."
        ) from None
    except (AttributeError, ImportError) as error:
        raise _lacks_code(path, error) from None
    except Exception as error:  # Unpickling can raise anything.
        raise CannotCompile(
            f"{path.name} cannot be opened as a joblib or pickle file ({type(error).__name__}: "
            f"{quoted(str(error))}). Save the pipeline again with joblib.dump(pipeline, path)."
        ) from None
    try:
        check_is_fitted(pipeline)
    except NotFittedError:
        raise CannotCompile(
            f"The model in {path.name} is not fitted. Fit it, then save it."
        ) from None
    except (TypeError, AttributeError):
        raise CannotCompile(
            f"{path.name} holds a {type(pipeline).__name__}, not a scikit-learn model. Save the "
            "fitted pipeline alone, with joblib.dump(pipeline, path)."
        ) from None
    return pipeline, hashlib.sha256(content).hexdigest()


def _lacks_code(path: Path, error: Exception) -> CannotCompile:
    cause = shortened(str(error).partition(" from '")[0], 200)
    if any(f"'{library}" in cause for library in _LIBRARIES):
        return CannotCompile(
            f"{path.name} was saved by another version of scikit-learn or NumPy than this "
            f"scikit-learn {sklearn.__version__} ({cause}). Fit it again with this version."
        )
    return CannotCompile(
        f"{path.name} needs a class or function from your own script or another package "
        f"({cause}). Only scikit-learn's own steps can be compiled: do that work before the "
        "pipeline, and fit it again."
    )
