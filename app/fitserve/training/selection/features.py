"""The scikit-learn steps that turn a frame into a matrix, for each kind of model."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import skew
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

from fitserve.compiler.dates import date_parts
from fitserve.compiler.frames import to_frame
from fitserve.schema.columns import CategoryColumn
from fitserve.tasks.metrics import Floats
from fitserve.training.dataset import Dataset
from fitserve.training.recipe.sections import FeatureSettings
from fitserve.training.selection.candidates import Candidate, Encoding
from fitserve.training.selection.columns import (
    MANY_VALUES,
    RARE,
    categories_of,
    correlated_groups,
    may_be_codes,
    names_of,
    of_many_values,
    unconstrained,
    worth_means,
)
from fitserve.training.selection.estimators import learners
from fitserve.training.selection.interactions import Interactions, crossed, rounding
from fitserve.training.selection.monotonic import branch_names

Step = tuple[str, Any]
Branch = tuple[str, Any, str | list[str]]

_MOST_ONE_HOT = 1000
MOST_IN_NETWORKS = 400
_MOST_IN_TREES = 250
_LONG_TAIL = 1.0
_SCALERS = {
    "standard": StandardScaler,
    "minmax": MinMaxScaler,
    "maxabs": MaxAbsScaler,
    "robust": RobustScaler,
}


def feature_steps(
    data: Dataset, candidate: Candidate, terms: Callable[[str, TfidfVectorizer], Any]
) -> list[Step]:
    """The steps for these rows. In the matrix, codes of categories come first, and text last.

    `terms` gives the step that does a text column's vectorizer's work.
    """
    features, encoding = candidate.features, candidate.encoding
    if is_linear := encoding in ("one-hot", "every value"):
        branches = _for_linear(data, features, RARE if encoding == "one-hot" else 1)
    else:
        makers: dict[Encoding, Callable[[Dataset], list[Branch]]] = {
            "smooth": _for_network,
            "smooth means": partial(_for_network, by_target=True),
            "codes": _as_codes,
            "means": _as_means,
        }
        branches = makers[encoding](data)
    if candidate.combines:
        branches += _combined_for_linear(data) if is_linear else _combined_for_trees(data)
    branches += _monotonic(data, _linear_numbers(data, features) if is_linear else [])
    for n, (name, each) in enumerate(product(names_of(data, "text"), candidate.readings), 1):
        branches.append((f"text_{n}", terms(name, vectorizer(each)), name))
    weights = None
    if data.embeddings and not candidate.trees:
        if weight := features.embeddings_weight:
            weights = {name: 1 / weight for name, *_ in branches if name.startswith("text_")}
        texts = enumerate(names_of(data, "text"), 1)
        branches += [(f"embedding_{n}", data.embeddings, name) for n, name in texts]
    branches = [branch for branch in branches if branch[2] != []]
    multiplies = is_linear and features.polynomial > 1
    dense = multiplies or encoding in ("codes", "means")
    found: list[Step] = [
        (
            "columns",
            ColumnTransformer(
                branches, sparse_threshold=0 if dense else 0.3, transformer_weights=weights
            ),
        )
    ]
    if multiplies:
        products = PolynomialFeatures(
            features.polynomial, interaction_only=features.interactions_only, include_bias=False
        )
        found.append(("polynomial", products))
    return found


def vectorizer(features: FeatureSettings) -> TfidfVectorizer:
    return TfidfVectorizer(
        analyzer="char_wb" if features.text == "characters" else "word",
        ngram_range=features.ngrams or (1, 1),
        min_df=features.min_df or 1,
        max_features=features.max_terms,
        sublinear_tf=features.sublinear,
    )


def _monotonic(data: Dataset, steps: list[Step]) -> Iterator[Branch]:
    """A constrained column is in no other branch, and a date is only its day's number."""
    dates = {column.name for column, _ in data.of_type("date")}
    for name, branch in branch_names(data).items():
        own = [("parts", date_parts(["days"])), *steps] if name in dates else steps
        yield branch, Pipeline(own) if own else "passthrough", [name]


def _filled(features: FeatureSettings, strategy: str, scaled: bool = True) -> list[Step]:
    imputer = SimpleImputer(strategy=strategy, add_indicator=True, keep_empty_features=True)
    scaler = _SCALERS.get(features.scaling) if scaled else None
    return [("fill", imputer), *([("scale", scaler())] if scaler else [])]


def _clips(data: Dataset, features: FeatureSettings) -> bool:
    """Under a log link, one number far out in a tail would give an absurd prediction."""
    return bool(data.task.variance_power) and features.scaling == "standard"


def _linear_numbers(data: Dataset, features: FeatureSettings) -> list[Step]:
    return [*_filled(features, "median"), *([_clipped()] if _clips(data, features) else [])]


def _for_linear(data: Dataset, features: FeatureSettings, least_rows: int) -> list[Branch]:
    filled = partial(_filled, features)
    numbers = unconstrained(data, "number", "integer")
    # An amount that is proportional to a number with a long tail is linear in its logarithm.
    tailed = [c.name for c, values in numbers if _clips(data, features) and _tails(values)]
    logarithms = [("log", FunctionTransformer(np.arcsinh)), *filled("median")]

    def one_hot(rare: int | None) -> OneHotEncoder:
        return OneHotEncoder(
            drop="first" if features.drop_first else None,
            handle_unknown="infrequent_if_exist" if rare else "ignore",
            min_frequency=rare,
            max_categories=_MOST_ONE_HOT if rare else None,
        )

    categories = [column for column, _ in categories_of(data)]
    return [
        ("numbers", Pipeline(_linear_numbers(data, features)), names_of(data, "number", "integer")),
        ("logarithms", Pipeline(logarithms), tailed),
        ("booleans", Pipeline(filled("mean", scaled=False)), names_of(data, "boolean")),
        ("dates", Pipeline([("parts", date_parts()), *filled("median")]), names_of(data, "date")),
        ("categories", one_hot(None), [column.name for column in categories if column.closed]),
        ("open_categories", one_hot(least_rows), [c.name for c in categories if not c.closed]),
    ]


def _tamed(*, marks: bool) -> list[Step]:
    """Numbers on one scale, filled in and with no long tail. `marks` shows which were missing."""
    return [
        ("fill", SimpleImputer(strategy="median", add_indicator=marks, keep_empty_features=True)),
        ("scale", RobustScaler(quantile_range=(5, 95), unit_variance=True)),
        _clipped(),
    ]


def _tails(values: Floats) -> bool:
    """Whether it has a long tail that a logarithm takes in. `arcsinh` is one for any sign."""
    known = values[~np.isnan(values)]
    if len(np.unique(known)) < 3:
        return False
    return bool(skew(known) > max(_LONG_TAIL, 2 * abs(skew(np.arcsinh(known)))))


def _clipped() -> Step:
    return "clip", FunctionTransformer(np.clip, kw_args={"a_min": -4, "a_max": 4})


def _for_network(data: Dataset, by_target: bool = False) -> list[Branch]:
    """In a few epochs it learns far more from a category's means than from its many values.

    The network that reads means has bins too, which tell a few whole numbers apart.
    """
    encoded = of_many_values(data, worth_means(data) if by_target else [])
    own = [column.name for column, _ in categories_of(data) if column.name not in encoded]
    codes = of_many_values(data, may_be_codes(data)) if by_target else may_be_codes(data)
    one_hot = OneHotEncoder(
        handle_unknown="infrequent_if_exist", min_frequency=2, max_categories=MOST_IN_NETWORKS
    )
    flags = SimpleImputer(strategy="mean", add_indicator=True, keep_empty_features=True)
    means = Pipeline([("means", _means(data)), ("scale", StandardScaler())])
    return [
        ("numbers", Pipeline(_tamed(marks=True)), names_of(data, "number", "integer")),
        ("booleans", flags, names_of(data, "boolean")),
        ("dates", Pipeline([("parts", date_parts()), *_tamed(marks=True)]), names_of(data, "date")),
        ("categories", one_hot, own),
        ("codes", means, [*encoded, *codes]),
    ]


def _as_means(data: Dataset) -> list[Branch]:
    """A category becomes the target's mean in it.

    One of many values keeps its place in the alphabet too, since like names are often like things.
    """
    encoded = worth_means(data)
    ranked = [
        column.name
        for column, _ in categories_of(data)
        if column.name not in encoded or len(column.categories) > MANY_VALUES
    ]
    _, *numbers = _as_codes(data)
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return [
        ("categories", codes, ranked),
        ("means", _means(data), encoded),
        ("codes", _means(data), may_be_codes(data)),
        *numbers,
        *(
            (f"components_{n}", _components(), names)
            for n, names in enumerate(correlated_groups(data), 1)
        ),
    ]


def _combined_for_trees(data: Dataset) -> Iterator[Branch]:
    found = Interactions(data, codes := may_be_codes(data))
    yield "crosses", *crossed(data, found.crosses(), lambda own: _means(data, categories=own))
    for n, formula in enumerate(found.formulas(), 1):
        yield f"formula_{n}", formula.step(), [*formula.names]
    if names := of_many_values(data, [*codes, *names_of(data, "category")]):
        yield "counts", _counts(data, names), names


def _combined_for_linear(data: Dataset) -> Iterator[Branch]:
    one_hot = partial(OneHotEncoder, handle_unknown="ignore")
    yield "codes", one_hot(), (codes := may_be_codes(data))
    pairs = Interactions(data, codes).crosses()
    yield "crosses", *crossed(data, pairs, lambda own: one_hot(categories=own))


def _counts(data: Dataset, names: list[str]) -> FrozenEstimator:
    """How many of these rows have a value, which tells how far its mean can be trusted."""
    frame = to_frame(data.schema, data.columns)[names]
    encoder = TargetEncoder(target_type="continuous").fit(frame, np.zeros(len(frame)))
    encoder.encodings_ = [
        frame[name].value_counts(dropna=False).reindex(values).to_numpy(np.float64)
        for name, values in zip(names, encoder.categories_, strict=True)
    ]
    return FrozenEstimator(encoder)


def _components() -> Pipeline:
    pca = PCA(svd_solver="covariance_eigh")
    return Pipeline([*_tamed(marks=False), ("pca", pca), ("round", rounding())])


def _means(data: Dataset, **settings: Any) -> Any:
    """While it is fitted, each row gets the means of other rows."""
    folds = KFold(min(10, len(data)), shuffle=True, random_state=0)
    return learners(data).target_encoder(cv=folds, **settings)


def _as_codes(data: Dataset) -> list[Branch]:
    """Trees split on categories and missing values. Rare and unseen values share one code."""
    categories = categories_of(data)
    codes = OrdinalEncoder(
        categories=[_common(column, values) for column, values in categories],
        handle_unknown="use_encoded_value",
        unknown_value=_MOST_IN_TREES + 1,
    )
    return [
        ("categories", codes, [column.name for column, _ in categories]),
        ("numbers", "passthrough", names_of(data, "number", "integer", "boolean")),
        ("dates", date_parts(), names_of(data, "date")),
    ]


def _common(column: CategoryColumn, values: NDArray[Any]) -> NDArray[Any]:
    counts = np.bincount(values, minlength=column.missing_code)[: column.unseen_code]
    commonest = np.argsort(-counts, kind="stable")[:_MOST_IN_TREES]
    names = [column.categories[code] for code in commonest if column.closed or counts[code] >= RARE]
    return np.array([*sorted(names), np.nan], dtype=object)
