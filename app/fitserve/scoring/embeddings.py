"""A text column's features from a pretrained sentence model, which ONNX Runtime runs."""

import hashlib
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from importlib import import_module
from typing import Annotated, Any, ClassVar, Literal
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from fitserve.errors import missing_extra
from fitserve.schema.columns import TextColumn
from fitserve.scoring.kernels import has_form
from fitserve.scoring.steps import (
    NUMBER,
    Array,
    Batch,
    Context,
    Credits,
    Floats,
    Record,
    RowStep,
    Shape,
    Step,
    require,
    stored_as,
)
from fitserve.scoring.text import TermCredits, Terms
from fitserve.scoring.threads import all_cores, mapped, threads_for

NETWORK_FILE = "embeddings.onnx"
TOKENIZER_FILE = "tokenizer.json"
EMBEDDING_FILES = NETWORK_FILE, TOKENIZER_FILE

_TOKENS_A_CALL = 256
_MOST_THREADS_A_CALL = 4

Vector = NDArray[np.float32]
Known = dict[str, Vector]

POOLINGS: dict[str, Callable[[Vector], Any]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "max": lambda tokens: tokens.max(axis=0),
    "cls": lambda tokens: tokens[0],
    "lasttoken": lambda tokens: tokens[-1],
}

_REMEMBERED = ContextVar[dict["SentenceModel", Known] | None]("remembered", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """Within this, no model on this thread embeds a text twice."""
    token = _REMEMBERED.set({})
    try:
        yield
    finally:
        _REMEMBERED.reset(token)


def library(name: str) -> Any:
    """A module of the extra `text`."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or ONNX Runtime reports to its makers.
    try:
        return import_module(name)
    except ImportError:
        raise missing_extra("A model with embeddings", "text") from None


def _cores() -> int:
    """All, even in a server: embedding takes long, and holds no lock that other requests need."""
    with all_cores():
        return threads_for(sys.maxsize)


class SentenceModel(Record):
    """Makes a vector of a text, as sentence-transformers does.

    The `prompt` is put before the text, which may be made `lowercase`. The `tokenizer` cuts that
    into at most `max_tokens`, and the `network` gives a vector for each as its first output. Their
    `pooling` is the text's vector, which `normalize` scales to length 1.
    """

    name: str
    assumed: bool = Field(description="Whether these settings are defaults, for want of its own.")
    pooling: Literal["mean", "max", "cls", "lasttoken"]
    normalize: bool
    max_tokens: int = Field(gt=2, le=2**20)
    dimensions: int | None = Field(None, gt=0, description="If only its first numbers are kept.")
    lowercase: bool
    prompt: str
    network: Annotated[bytes, *stored_as(NETWORK_FILE)] = Field(repr=False)
    tokenizer: Annotated[bytes, *stored_as(TOKENIZER_FILE)] = Field(repr=False)

    @cached_property
    def digest(self) -> str:
        files: dict[str, bytes] = {}
        digest = hashlib.sha256(self.model_dump_json(context=files).encode())
        for content in files.values():
            digest.update(content)
        return digest.hexdigest()

    def shared(self) -> "SentenceModel":
        """The one copy of this model that all of a process's versions use."""
        return IN_MEMORY.setdefault(self.digest, self)

    def tokens(self, text: str) -> list[int]:
        """At least one, since a network fails on none."""
        text = self.prompt + text
        return self._tokenize(text.lower() if self.lowercase else text) or [0]

    def embed(self, texts: Iterable[str]) -> Known:
        """Vectors by text, for these texts and perhaps others.

        Only texts of one length share a call, so there is no padding to change a vector's bits.
        """
        remembered = _REMEMBERED.get()
        known = {} if remembered is None else remembered.setdefault(self, {})
        tokens = {text: self.tokens(text) for text in dict.fromkeys(texts) if text not in known}
        by_length = defaultdict(list)
        for text, own in tokens.items():
            by_length[len(own)].append(text)
        calls = []
        for length, alike in sorted(by_length.items(), reverse=True):
            count = max(_TOKENS_A_CALL // length, 1)
            calls += [alike[start : start + count] for start in range(0, len(alike), count)]

        def call(some: list[str]) -> None:
            known.update(zip(some, self._vectors([tokens[text] for text in some]), strict=True))

        mapped(call, calls, min(_cores(), len(calls)) if calls[1:] else 1)
        return known

    def _vectors(self, rows: list[list[int]]) -> Iterator[Vector]:
        ids, session = np.array(rows, np.int64), self._session
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        inputs = {each.name: given[each.name] for each in session.get_inputs()}
        for tokens in session.run([session.get_outputs()[0].name], inputs)[0]:
            vector = POOLINGS[self.pooling](tokens)
            length = max(np.linalg.norm(vector), 1e-12) if self.normalize else 1
            yield vector[: self.dimensions] / length

    @cached_property
    def _tokenize(self) -> Callable[[str], list[int]]:
        tokenizers = library("tokenizers")
        tokenizer = tokenizers.Tokenizer.from_str(self.tokenizer.decode())
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(self.max_tokens)
        encode = tokenizer.compile().encode
        return lambda text: encode(text).ids

    @cached_property
    def _session(self) -> Any:
        """Its threads never spin. It has no custom operators, and no other file to read."""
        runtime = library("onnxruntime")
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = min(_cores(), _MOST_THREADS_A_CALL)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.load_model_format", "ONNX")
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", os.devnull
        )
        return runtime.InferenceSession(
            self.network,
            options,
            ["CPUExecutionProvider"],
            enable_fallback=False,
            read_config_from_model=False,
        )

    def size(self, words: int = 1) -> int:
        """How many numbers a vector has. Raises ValueError if it fails on so many words."""
        library("onnxruntime"), library("tokenizers")
        try:
            (size,) = next(self._vectors([self.tokens("a " * words)])).shape
        except Exception as error:  # The libraries' errors have no other base.
            raise ValueError(str(error)) from None
        return int(size)


IN_MEMORY = WeakValueDictionary[str, SentenceModel]()
"""By digest."""


def centred(texts: Sequence[str], known: Known, centre: Floats, scale: float) -> Floats:
    """The features of an `Embedding`, as (texts, size)."""
    vectors: Floats = np.array([known[text] if text else centre for text in texts], np.float64)
    return (vectors - centre) * scale


class Embedding(Step):
    """One term for each number of a text's vector: that number, less `centre`, times `scale`.

    All are 0 for the empty text, which is a missing value.
    """

    smooth: ClassVar[bool] = False

    kind: Literal["embedding"] = "embedding"
    sources: tuple[int]
    model: Annotated[SentenceModel, AfterValidator(SentenceModel.shared)]
    centre: Array = Field(description="(size,), the mean vector of the training texts.")
    scale: float

    @property
    def terms(self) -> range:
        return range(len(self.centre))

    def shape(self, sources: Sequence[Shape]) -> Shape:
        require(sources[0] == NUMBER, self)
        return Shape("terms", len(self.centre))

    def prepare(self, context: Context) -> "Embedder":
        columns, (source,) = context.schema.columns, self.sources
        require(source < len(columns) and isinstance(columns[source], TextColumn), self)
        require(has_form(self.centre, np.float64, self.model.size()), self)
        return Embedder(self)


class Embedder:
    """Runs an `Embedding`. Its cost goes by the text's tokens, and not by the row."""

    work = 0.0

    def __init__(self, step: Embedding) -> None:
        self.sources, self.model, self._step = step.sources, step.model, step
        self._terms = np.arange(len(step.centre), dtype=np.int64)
        self.cells = len(self._terms)

    def one(self, *at: int) -> RowStep:
        (column,) = at
        return lambda row: (self._terms, self._features([row[column]])[0])

    def run(self, batch: Batch) -> Terms:
        values = self._features(batch.columns[self.sources[0]].tolist())
        rows = np.arange(batch.size, dtype=np.int64).repeat(len(self._terms))
        return Terms(rows, np.tile(self._terms, batch.size), values.ravel())

    def explain(self, batch: Batch, baselines: Batch, credit: TermCredits) -> Credits:
        return [(self.sources[0], credit.total)]

    def _features(self, texts: list[str]) -> Floats:
        known = self.model.embed(filter(None, texts))
        return centred(texts, known, self._step.centre, self._step.scale)
