"""The scikit-learn steps that turn a frame into a matrix, and which columns get more of them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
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
from fitserve.training.dataset import Dataset, Positions, TypedColumn
from fitserve.training.recipe.sections import FeatureSettings
from fitserve.training.selection.candidates import Candidate, Encoding
from fitserve.training.selection.estimators import learners
from fitserve.training.selection.interactions import Interactions, crossed, rounding
from fitserve.training.selection.monotonic import branch_names

Step = tuple[str, Any]
Branch = tuple[str, Any, str | list[str]]

RARE = 5
"""A value of an open category with fewer rows than this is rare, like one never seen."""

_MOST_ONE_HOT = 1000
MOST_IN_NETWORKS = 400
_MOST_IN_TREES = 250
_MOST_MEANS = 60
_MANY_VALUES = 30
_LONG_TAIL = 1.0
_SCALERS = {
    "standard": StandardScaler,
    "minmax": MinMaxScaler,
    "maxabs": MaxAbsScaler,
    "robust": RobustScaler,
}

_LEAST_CORRELATION = 0.7
_CORRELATED_ROWS = 2_000
_FEW_VALUES = 20
"""A tree tells the combinations of so few apart by itself."""
# Components cost a request time, of which a wide row has none to spare.
_MOST_CORRELATED = 50
_MOST_GROUPS = 2
_LARGEST_GROUP = 4
"""A network follows a larger one better, and for less."""

_LEAST_CODES = 10
_ROWS_A_CODE = 3
_STANDARD_ERRORS = 3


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
    for n, (name, each) in enumerate(product(_names(data, "text"), candidate.readings), 1):
        branches.append((f"text_{n}", terms(name, vectorizer(each)), name))
    weights = None
    if data.embeddings and not candidate.trees:
        if weight := features.embeddings_weight:
            weights = {name: 1 / weight for name, *_ in branches if name.startswith("text_")}
        texts = enumerate(_names(data, "text"), 1)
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
    numbers = _unconstrained(data, "number", "integer")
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

    categories = [column for column, _ in _categories(data)]
    return [
        ("numbers", Pipeline(_linear_numbers(data, features)), _names(data, "number", "integer")),
        ("logarithms", Pipeline(logarithms), tailed),
        ("booleans", Pipeline(filled("mean", scaled=False)), _names(data, "boolean")),
        ("dates", Pipeline([("parts", date_parts()), *filled("median")]), _names(data, "date")),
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
    encoded = _of_many_values(data, _worth_means(data) if by_target else [])
    own = [column.name for column, _ in _categories(data) if column.name not in encoded]
    codes = _of_many_values(data, may_be_codes(data)) if by_target else may_be_codes(data)
    one_hot = OneHotEncoder(
        handle_unknown="infrequent_if_exist", min_frequency=2, max_categories=MOST_IN_NETWORKS
    )
    flags = SimpleImputer(strategy="mean", add_indicator=True, keep_empty_features=True)
    means = Pipeline([("means", _means(data)), ("scale", StandardScaler())])
    return [
        ("numbers", Pipeline(_tamed(marks=True)), _names(data, "number", "integer")),
        ("booleans", flags, _names(data, "boolean")),
        ("dates", Pipeline([("parts", date_parts()), *_tamed(marks=True)]), _names(data, "date")),
        ("categories", one_hot, own),
        ("codes", means, [*encoded, *codes]),
    ]


def _as_means(data: Dataset) -> list[Branch]:
    """A category becomes the target's mean in it.

    One of many values keeps its place in the alphabet too, since like names are often like things.
    """
    encoded = _worth_means(data)
    ranked = [
        column.name
        for column, _ in _categories(data)
        if column.name not in encoded or len(column.categories) > _MANY_VALUES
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
    if names := _of_many_values(data, [*codes, *_names(data, "category")]):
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


def _of_many_values(data: Dataset, names: list[str]) -> list[str]:
    columns = dict(zip(data.schema.names, data.columns, strict=True))
    return [name for name in names if len(np.unique(columns[name])) > _MANY_VALUES]


def has_many_codes(data: Dataset) -> bool:
    return bool(_of_many_values(data, may_be_codes(data)))


def _worth_means(data: Dataset) -> list[str]:
    """The categories of over two values. With many classes, only the largest of them."""
    by_size = sorted(_categories(data), key=lambda pair: -len(pair[0].categories))
    names = [column.name for column, _ in by_size if len(column.categories) > 2]
    return names[: _MOST_MEANS // data.width if data.width > 2 else None]


def _components() -> Pipeline:
    pca = PCA(svd_solver="covariance_eigh")
    return Pipeline([*_tamed(marks=False), ("pca", pca), ("round", rounding())])


def _means(data: Dataset, **settings: Any) -> Any:
    """While it is fitted, each row gets the means of other rows."""
    folds = KFold(min(10, len(data)), shuffle=True, random_state=0)
    return learners(data).target_encoder(cv=folds, **settings)


def _as_codes(data: Dataset) -> list[Branch]:
    """Trees split on categories and missing values. Rare and unseen values share one code."""
    categories = _categories(data)
    codes = OrdinalEncoder(
        categories=[_common(column, values) for column, values in categories],
        handle_unknown="use_encoded_value",
        unknown_value=_MOST_IN_TREES + 1,
    )
    return [
        ("categories", codes, [column.name for column, _ in categories]),
        ("numbers", "passthrough", _names(data, "number", "integer", "boolean")),
        ("dates", date_parts(), _names(data, "date")),
    ]


def share_of_rare(data: Dataset) -> float:
    """The largest share of rows in which one open category has a rare value."""
    counts = (np.bincount(values) for column, values in _categories(data) if not column.closed)
    return max((float(own[own < RARE].sum()) / len(data) for own in counts), default=0.0)


def _common(column: CategoryColumn, values: NDArray[Any]) -> NDArray[Any]:
    counts = np.bincount(values, minlength=column.missing_code)[: column.unseen_code]
    commonest = np.argsort(-counts, kind="stable")[:_MOST_IN_TREES]
    names = [column.categories[code] for code in commonest if column.closed or counts[code] >= RARE]
    return np.array([*sorted(names), np.nan], dtype=object)


def _categories(data: Dataset) -> list[tuple[CategoryColumn, NDArray[Any]]]:
    return [(c, values) for c, values in data.of_type("category") if isinstance(c, CategoryColumn)]


def _names(data: Dataset, *types: str) -> list[str]:
    return [column.name for column, _ in _unconstrained(data, *types)]


def _unconstrained(data: Dataset, *types: str) -> list[TypedColumn]:
    return [pair for pair in data.of_type(*types) if pair[0].name not in data.monotonic]


def correlated_groups(data: Dataset) -> list[list[str]]:
    """The names in each small group that strong rank correlations link, the strongest first.

    A tree splits on one column at a time, and so needs many splits to follow the sum or the
    difference of such numbers, as of a latitude and a longitude along a coast.
    """
    if len(data.columns) > _MOST_CORRELATED:
        return []
    step = 1 + len(data) // _CORRELATED_ROWS
    numbers = {
        column.name: values[::step]
        for column, values in _unconstrained(data, "number", "integer")
        if len(np.unique(values[::step])) > _FEW_VALUES
    }
    if not numbers:
        return []
    frame = pd.DataFrame(numbers)
    links = frame.corr("spearman").abs().fillna(0).to_numpy() - np.eye(len(numbers))
    _, group = connected_components(links > _LEAST_CORRELATION)
    strongest = dict.fromkeys(group[np.argsort(-links.max(axis=1), kind="stable")])
    groups = [[*frame.columns[group == each]] for each in strongest]
    return [names for names in groups if 1 < len(names) <= _LARGEST_GROUP][:_MOST_GROUPS]


def may_be_codes(data: Dataset) -> list[str]:
    """The whole numbers that may name things, and so deserve a category's encoding.

    Their values recur, and the target differs between neighbouring ones: at all, if they are strewn
    thinly, and else clearly and about as much as between any two.
    """
    found = []
    for column, values in _unconstrained(data, "integer"):
        distinct = np.unique(values[~np.isnan(values)])
        if _LEAST_CODES <= len(distinct) <= len(values) / _ROWS_A_CODE:
            near, far = (own.mean() for own in steps(values, data.task.measures(data.target.truth)))
            error, is_strewn = np.sqrt(3 / len(distinct)), np.ptp(distinct) > 3 * len(distinct)
            if near > (error if is_strewn else max(_STANDARD_ERRORS * error, far / 2)):
                found.append(column.name)
    return found[: _MOST_MEANS // data.width]


def steps(values: NDArray[Any], measures: Iterable[NDArray[Any]]) -> tuple[Floats, Floats]:
    """How the measures' means move from each value to the next, and in a random order of values.

    Each step is squared and divided by what noise alone gives, less 1.
    """
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    found = [(np.bincount(codes, each) / counts, each.var()) for each in measures]
    means, noise = np.array([own for own, _ in found]), sum(own for _, own in found) or 1

    def along(order: Positions) -> Floats:
        by_chance = noise * (1 / counts[order[1:]] + 1 / counts[order[:-1]])
        return np.asarray((np.diff(means[:, order]) ** 2).sum(axis=0) / by_chance - 1)

    order = np.arange(len(counts))
    return along(order), along(np.random.default_rng(0).permutation(order))
