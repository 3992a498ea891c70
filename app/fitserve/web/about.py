"""What a model's answer and fields mean, in sentences for the playground and the API's page."""

from collections.abc import Iterator
from dataclasses import dataclass

from fitserve.report.wording import forecast_how, joined, named, served_audience
from fitserve.store.manifest import Label, ModelCard
from fitserve.tasks import Binary, Multiclass, Multilabel, Regression
from fitserve.tasks.forecast import Forecast

_ANSWERS = {
    Binary: "the class of {target}: {classes}",
    Multiclass: "one of the {count} classes of {target}",
    Multilabel: (
        "a list of {target}, perhaps empty: those of the {count} labels whose probability reaches "
        "their own threshold"
    ),
    Regression: "the {average} value of {target}",
    Forecast: "the forecast of {target} for one period",
}


@dataclass(frozen=True)
class About:
    answer: str
    unit: str | None
    fields: dict[str, str]
    """What is special about an input or a derived column, by its name."""
    notes: list[str]
    audience: str
    """Whom its scores are for."""


def about(card: ModelCard) -> About:
    fields: dict[str, str] = {}
    for name, sentence in _roles(card):
        fields[name] = f"{fields.get(name, '')} {sentence}".lstrip()
    notes, audience = [*filter(None, _notes(card))], served_audience(card.scores.validation)
    return About(_answer(card), card.target_unit, fields, notes, audience)


def _quoted(*names: Label) -> str:
    return joined([f"“{named(name)}”" for name in names])


def _answer(card: ModelCard) -> str:
    what = card.task.pick(_ANSWERS).format(
        target=_quoted(card.target) if card.target else "its target",
        classes=" or ".join(map(_quoted, card.task.classes[:2])),
        count=f"{card.task.width:,}",
        average="median" if card.loss == "absolute" else "expected",
    )
    over = f" for the exposure in {_quoted(card.exposure)}" if card.exposure else ""
    return f"The prediction is {what}{over}{f', in {card.target_unit}' * bool(card.target_unit)}."


def _roles(card: ModelCard) -> Iterator[tuple[str, str]]:
    if card.exposure:
        yield card.exposure, "The exposure: twice as much gives twice the prediction."
    answer = "the prediction"
    if card.positive_class is not None:
        answer = f"the probability of {_quoted(card.positive_class)}"
    for verb, names in (("lowers", card.increasing), ("raises", card.decreasing)):
        yield from ((name, f"A higher value never {verb} {answer}.") for name in names)
    for key in dict.fromkeys(each.key for each in card.added if each.key):
        columns = _quoted(*(each.name for each in card.added if each.key == key))
        yield key, f"The model looks up {columns} by it."
    if horizon := card.inputs.horizon:
        for position, name in enumerate(card.inputs.names):
            if position == horizon.time:
                yield name, "The period to forecast."
            elif position in horizon.series:
                yield name, "Names the series. Give it as the training data did."
            else:
                yield name, "Its value in the period to forecast."


def _notes(card: ModelCard) -> Iterator[str]:
    yield forecast_how(card)
    if card.embeddings:
        yield (
            f"It also reads a text for its meaning, with the pretrained model {card.embeddings}. "
            "So words that training never saw can count."
        )
    if protected := [each.name for each in card.protected]:
        yield f"Protected, and so never used: {_quoted(*protected)}."
