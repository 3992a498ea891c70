"""Small real runs for the report: a fitted and compiled pipeline, and a reader for its page."""

from html.parser import HTMLParser

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fitserve.compiler.compile import compile_pipeline
from fitserve.compiler.frames import to_frame
from fitserve.report.evidence import HeldOut, ModelReport
from fitserve.schema.columns import CategoryColumn, NumberColumn, Schema, TextColumn
from fitserve.store.manifest import Manifest, Scores, Validation


def report_of(cells, labels, *steps, texts=(), **manifest):
    """Fit the steps on the cells. Every fourth row is held out. Returns the pipeline too."""
    schema, columns = _typed(cells, texts)
    frame = to_frame(schema, columns)
    encoders = {
        "number": lambda name: (StandardScaler(), [name]),
        "category": lambda name: (OneHotEncoder(handle_unknown="ignore"), [name]),
        "text": lambda name: (TfidfVectorizer(), name),
    }
    parts = [encoders[column.type](column.name) for column in schema.columns]
    pipeline = make_pipeline(make_column_transformer(*parts), *steps)
    classifies = is_classifier(pipeline)
    classes, truth = np.unique(labels, return_inverse=True) if classifies else (None, labels)
    tested = np.arange(len(truth)) % 4 == 0
    pipeline.fit(frame[~tested], truth[~tested])
    predicted = pipeline.predict(frame[tested])
    answers = pipeline.predict_proba(frame[tested]) if classifies else predicted[:, None]
    compiled = compile_pipeline(pipeline, schema, [values[:200] for values in columns])
    metric = "accuracy" if classifies else "mae"
    facts = {
        "task": "classification" if classifies else "regression",
        "target": "outcome",
        "rows": len(truth),
        "estimator": "a test model",
        "inputs": schema,
        "classes": classes.tolist() if classifies else None,
        "scores": Scores(
            method="a split",
            validation=Validation(kind="split"),
            metrics={metric: 0.875},
            baseline={metric: 0.625},
        ),
        **{"example": {}, "probes": (), "libraries": {}},
        **dict.fromkeys(["data_sha256", "fingerprint", "created"], ""),
    }
    rows = np.flatnonzero(tested)
    held_out = HeldOut(truth[rows], answers, predicted, rows, 0 * rows)
    saved = Manifest(**facts | manifest)
    evidence = {"columns": columns, "truth": truth, "held_out": held_out}
    return ModelReport(name="trial", manifest=saved, scorer=compiled.scorer, **evidence), pipeline


def _typed(cells, texts):
    described, columns = [], []
    for name, values in cells.items():
        values = np.asarray(values)
        if name in texts:
            column, values = TextColumn(name=name), values.astype(object)
        elif values.dtype.kind == "U":
            categories, values = np.unique(values, return_inverse=True)
            column = CategoryColumn(name=name, categories=categories.tolist(), closed=False)
        else:
            column = NumberColumn(name=name, low=values.min(), high=values.max(), fillable=False)
        described.append(column)
        columns.append(values)
    return Schema(columns=described), columns


class Page(HTMLParser):
    """What a reader sees: `text`, and each figure's table as rows of cells, by its title."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.figures = set(), [], {}
        self._pieces, self._starts, self._rows = [], {}, []
        self.feed(html)
        self.text = self._since(0)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]
        self._starts[tag] = len(self._pieces)
        if tag == "tr":
            self._rows.append([])

    def handle_endtag(self, tag):
        if tag == "style":
            del self._pieces[self._starts[tag] :]
        elif tag == "h3":
            self._rows = self.figures[self._since(self._starts[tag])] = []
        elif tag in ("td", "th"):
            self._rows[-1].append(self._since(self._starts[tag]))

    def handle_data(self, data):
        self._pieces.append(data)

    def _since(self, start):
        return " ".join(" ".join(self._pieces[start:]).split())
