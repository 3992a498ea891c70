"""Trains a neural network for tables, and hands it over as one of scikit-learn's.

scikit-learn's own training lacks what makes a network rival trees: piecewise-linear encodings of
numbers, a learned scale for each input, dropout, decoupled weight decay and an average of the
weights. All of these fold into plain layers of rectifiers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, clone, is_classifier

from fitserve.tasks.metrics import Floats

Singles = NDArray[np.float32]

_RATE = 5e-3
_DECAY, _DECAY_OF_FLAGS = 0.12, 1.0
"""A one-hot input is seen in few rows, so its weights need more restraint."""
_WARM_UP = 20
_AVERAGED = 0.15
"""About the share of the latest steps whose weights are averaged."""
_SCALE_RATE = 5
_MOST_BINS, _LEAST_BINS = 24, 3
_BINS_SPREAD = 1.5
_SAMPLED_ROWS = 5_000
_DRAWN_ROWS = 2_048
_LIFT = 100.0
"""Added to a number that is to pass a rectifier unchanged, and taken off after it."""


@dataclass(eq=False)
class NetworkTrainer(BaseEstimator):  # type: ignore[misc]
    """Another `fit` goes on from the last, up to `max_iter` epochs. `model_` is then the network.

    `plain` is the unfitted MLP that the weights are for. The numbers share so many `bins`.
    `noise` is added to them, in standard deviations. `power` is Tweedie's, for a log link.
    """

    plain: Any
    max_iter: float
    batch_size: int
    bins: int
    dropout: float
    noise: float = 0.0
    power: float = 1.0
    warm_start: bool = False

    def fit(self, matrix: Any, labels: Any, sample_weight: Floats | None = None) -> None:
        if not self.warm_start:
            self._start(matrix, labels, sample_weight)
        while self._descent.steps < max(1, self.max_iter * len(labels) / self.batch_size):
            rows = next(self._batches)
            x = self._inputs.of(matrix[rows])
            if self.noise:
                x[:, self._inputs.numbers] += self._some(self._noises, len(x))
            self._step(x, rows)
        self.model_ = self._as_plain(matrix, labels)

    def _start(self, matrix: Any, labels: Any, weights: Floats | None) -> None:
        self._random = random = np.random.default_rng(self.plain.random_state)
        self._inputs = _Inputs(matrix[random.permutation(len(labels))[:_SAMPLED_ROWS]], self.bins)
        self._batches = _batches(len(labels), self.batch_size, random)
        weights = np.ones(len(labels)) if weights is None else weights
        self._weights = (weights / weights.mean()).astype(np.float32)[:, np.newaxis]
        self._target = _Target(self.plain, labels, weights, self.power)
        sizes = [len(self._inputs.owners), *self.plain.hidden_layer_sizes, len(self._target.bias)]
        self._descent = descent = _Descent(sizes, matrix.shape[1])
        first, rates, drawn = descent.now, descent.rates, _DRAWN_ROWS + self.batch_size
        # The inputs' variances are far from 1 each, so their sum takes the place of their count.
        for layer, bias, fan in zip(
            first.layers, first.biases, [self._inputs.variance, *sizes[1:-1]], strict=True
        ):
            layer[:] = random.normal(0, fan**-0.5, layer.shape)
            bias[:] = random.normal(0, 0.3, bias.shape)
        first.layers[-1][:] *= 0.1
        first.biases[-1][:], first.scales[:] = self._target.bias, 1
        rates.layers[0][:] *= np.sqrt(128 / max(self._inputs.variance, 32))
        rates.scales[:] *= _SCALE_RATE if self.bins else 0
        for decays in descent.decays.layers:
            decays[:] = _RATE * _DECAY
        descent.decays.layers[0][~np.isin(self._inputs.owners, self._inputs.numbers)] = (
            _RATE * _DECAY_OF_FLAGS
        )
        spreads = self.noise * self._inputs.spreads
        self._noises = spreads * random.standard_normal((drawn, len(spreads)), np.float32)
        kept = random.random((drawn, max(sizes[1:]))) > self.dropout
        self._masks = (kept / (1 - self.dropout)).astype(np.float32)

    def _some(self, drawn: Singles, rows: int) -> Singles:
        """Drawing new random numbers for each step would take as long as the step."""
        return drawn[self._random.integers(_DRAWN_ROWS) :][:rows]

    def _step(self, x: Singles, rows: NDArray[np.intp]) -> None:
        now, slopes, owners = self._descent.now, self._descent.slopes, self._inputs.owners
        scales = now.scales[owners]
        seen, gates = [x * scales], []
        for layer, bias in zip(now.layers[:-1], now.biases, strict=False):
            raw = seen[-1] @ layer + bias
            gates.append((raw > 0) * self._some(self._masks, len(x))[:, : len(bias)])
            seen.append(raw * gates[-1])
        errors = self._target.errors(seen[-1] @ now.layers[-1] + now.biases[-1], rows)
        errors *= self._weights[rows]
        for at in reversed(range(len(seen))):
            np.matmul((seen[at] if at else x).T, errors, out=slopes.layers[at])
            errors.sum(axis=0, out=slopes.biases[at])
            if at:
                errors = errors.dot(now.layers[at].T) * gates[at - 1]
        slopes.scales[:] = np.bincount(owners, np.vecdot(slopes.layers[0], now.layers[0]))
        slopes.layers[0][:] *= scales[:, np.newaxis]
        self._descent.step()

    def _as_plain(self, matrix: Any, labels: Any) -> Any:
        """In float64, to be proven. One step of a tiny fit gives it all but its weights."""
        mean, target = self._descent.mean, self._target
        layers, biases = ([own.astype(float) for own in o] for o in (mean.layers, mean.biases))
        layers[-1], biases[-1] = layers[-1] * target.unit, biases[-1] * target.unit + target.origin
        layers[:1], biases[:1] = self._inputs.as_layers(
            layers[0] * mean.scales[self._inputs.owners, np.newaxis], biases[0]
        )
        rows = np.unique(labels, return_index=True)[1] if is_classifier(self.plain) else [0]
        model = clone(self.plain).set_params(hidden_layer_sizes=[1] * len(layers[1:]), max_iter=1)
        model.fit(matrix[rows], labels[rows])
        model.coefs_, model.intercepts_ = layers, biases
        return model.set_params(hidden_layer_sizes=[*map(len, biases[:-1])])


def _batches(rows: int, size: int, random: np.random.Generator) -> Iterator[NDArray[np.intp]]:
    while True:
        yield from np.array_split(random.permutation(rows), -(-rows // size))


def _dense(matrix: Any) -> Singles:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, np.float32)


class _Inputs:
    """The matrix's columns, then how far a number has come through each of its bins, centred."""

    def __init__(self, sample: Any, bins: int) -> None:
        sample = _dense(sample)
        self.numbers = np.flatnonzero([len(np.unique(values)) > 2 for values in sample.T])
        self.spreads = sample[:, self.numbers].std(axis=0)
        numbers = self.numbers[: bins // _LEAST_BINS]
        levels = np.linspace(0, 1, min(_MOST_BINS, bins // max(len(numbers), 1)) + 1)
        # Rounded, so that no bin is a sliver.
        edges = {
            at: np.unique(np.quantile(sample[:, at], levels, method="nearest").round(3))
            for at in numbers
        }
        found = [
            (at, low, high, _BINS_SPREAD / np.sqrt(len(own) - 1))
            for at, own in edges.items()
            if len(own) > 2
            for low, high in pairwise(own)
        ]
        sources, self._low, self._high, heights = np.array(found, np.float32).reshape(-1, 4).T
        self._sources, self._slopes = sources.astype(np.intp), heights / (self._high - self._low)
        self.owners = np.append(np.arange(sample.shape[1]), self._sources)
        """The column that each input is made of."""
        self._means = np.zeros(len(self.owners), np.float32)
        inputs = self.of(sample)
        self._means, self.variance = inputs.mean(axis=0), max(float(inputs.var(axis=0).sum()), 1)

    def of(self, rows: Any) -> Singles:
        x = _dense(rows)
        within = np.minimum(np.maximum(x[:, self._sources], self._low), self._high) - self._low
        inputs: Singles = np.hstack([x, within * self._slopes]) - self._means
        return inputs

    def as_layers(self, weights: Floats, bias: Floats) -> tuple[list[Floats], list[Floats]]:
        """The layers by which the matrix itself gives what this one makes of these inputs.

        Bins take a layer of their own, with a rectifier at each edge. The other inputs pass through
        it, or their weighted sums do if those are fewer.
        """
        bias, width = bias - self._means @ weights, len(weights) - len(self._sources)
        if not len(self._sources):
            return [weights], [bias]
        ends = np.column_stack([np.tile(self._sources, 2), np.append(self._low, self._high)])
        edges, at = np.unique(ends, axis=0, return_inverse=True)
        bent, by_bin = np.zeros((len(edges), len(bias))), weights[width:] * self._slopes[:, None]
        np.add.at(bent, at, np.vstack([by_bin, -by_bin]))
        through, after = np.eye(width), weights[:width]
        if width > len(bias):
            through, after = after, np.eye(len(bias))
        picks = np.arange(width)[:, np.newaxis] == edges[:, 0]
        return [np.hstack([picks, through]), np.vstack([bent, after])], [
            np.append(-edges[:, 1], np.full(len(after), _LIFT)),
            bias - _LIFT * after.sum(axis=0),
        ]


class _Target:
    """What the outputs are to learn. The plain model's are `unit` times these, plus `origin`."""

    def __init__(self, plain: Any, labels: Any, weights: Floats, power: float) -> None:
        self.unit, self.origin, self.bias, self._power = 1.0, 0.0, np.zeros(1), 1.0
        self._link: Any = np.asarray
        if is_classifier(plain):
            codes = np.unique(labels, return_inverse=True)[1]
            logs, truth = np.log(np.bincount(codes, weights)), np.eye(codes.max() + 1)[codes]
            self.bias, self._link = logs - logs.max(), lambda raw: softmax(raw, axis=1)
            if len(logs) == 2:
                self.bias, self._link, truth = np.diff(logs), expit, truth[:, 1]
        elif plain.loss == "poisson":
            mean = np.average(labels, weights=weights) or np.finfo(np.float32).tiny
            self.origin, truth, self._power = np.log(mean), labels / mean, power
            self._link = lambda raw: np.exp(raw.clip(-20, 20))
        else:
            self.origin = float(np.average(labels, weights=weights))
            self.unit = float(np.std(labels)) or 1.0
            truth = (labels - self.origin) / self.unit
        self._truth = truth.reshape(len(labels), -1).astype(np.float32)

    def errors(self, raw: Singles, rows: NDArray[np.intp]) -> Singles:
        """The slopes of these rows' losses, by their outputs."""
        answers = self._link(raw)
        errors: Singles = answers - self._truth[rows]
        return errors if self._power == 1 else errors * answers ** (1 - self._power)


class _Weights:
    """One number for each weight, as one array and as the views of its parts."""

    def __init__(self, sizes: list[int], columns: int, fill: float = 0.0) -> None:
        shapes = [*pairwise(sizes), *((size,) for size in sizes[1:]), (columns,)]
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        self.all = np.full(ends[-1], fill, np.float32)
        *parts, self.scales = map(np.reshape, np.split(self.all, ends[:-1]), shapes)
        self.layers, self.biases = parts[: len(sizes) - 1], parts[len(sizes) - 1 :]


class _Descent:
    """AdamW at a constant rate. The running `mean` settles, so training can end at any step."""

    def __init__(self, sizes: list[int], columns: int) -> None:
        self.now, self.slopes, self.mean, self.decays = (_Weights(sizes, columns) for _ in range(4))
        self.rates, self.steps = _Weights(sizes, columns, _RATE), 0
        self._first, self._second = np.zeros((2, len(self.now.all)), np.float32)

    def step(self) -> None:
        self.steps += 1
        slopes, now, mean = self.slopes.all, self.now.all, self.mean.all
        self._first += 0.1 * (slopes - self._first)
        self._second += 0.05 * (slopes * slopes - self._second)
        moves = self._first * self.rates.all / (np.sqrt(self._second) + 1e-6)
        moves += now * self.decays.all
        now -= moves if self.steps >= _WARM_UP else moves * (self.steps / _WARM_UP)
        mean += (now - mean) / (1 + _AVERAGED * (self.steps - 1))
