"""Checks a new forecast by its backtests.

The live one's horizon runs out, so newer rows are reason enough to replace it. Only a sign of a
faulty file holds them back.
"""

from collections.abc import Iterator

from fitserve.checks import Finding
from fitserve.publishing.context import LIMITS, Context, hold_back
from fitserve.report.wording import score
from fitserve.schema.columns import Remark
from fitserve.store.manifest import Manifest

_NAIVE_ALLOWANCE = 1.1
"""Nothing forecasts a random walk better than its last value, and luck decides which wins."""
_OTHER_ROWS = 1.0
"""With other rows the backtests are of other periods, so the MASE may grow by this share."""
_JUDGED = ("mase", "mae")


def older_origin(context: Context) -> Iterator[Finding]:
    live, new = context.live, context.new
    if live.forecast and new.forecast and _starts_earlier(new, live):
        reason = (
            f"its rows end at {new.forecast.origin}, and the live version's at "
            f"{live.forecast.origin}, so the file may be an older one"
        )
        yield hold_back("older_file", reason)


def _starts_earlier(new: Manifest, live: Manifest) -> bool:
    """Whether it forecasts, or ends before, the last period that the live version knew."""
    if not ((ours := new.inputs.horizon) and live.forecast):
        return False
    read = new.inputs.columns[ours.time].read(live.forecast.origin)
    origin = read.value if isinstance(read, Remark) else read
    return isinstance(origin, float | int) and origin >= ours.starts[0]


def below_naive(context: Context) -> Iterator[Finding]:
    scores = context.new.scores
    own, naive = (each.get("mase", 0) for each in (scores.metrics, scores.baseline))
    if own > _NAIVE_ALLOWANCE * naive:
        reason = f"its MASE is {score(own)}, and the seasonal naive forecast's {score(naive)}"
        yield hold_back("below_baseline", reason)


def worse_backtests(context: Context) -> Iterator[Finding]:
    """On the steps ahead that both were tested for."""
    if not (context.live.forecast and context.new.forecast):
        return
    theirs, ours = context.live.forecast.backtests[1:], context.new.forecast.backtests[1:]
    steps = [*zip(theirs, ours, strict=False)]
    before, now = (
        {name: sum(s[at].metrics.get(name, 0) for s in steps) / len(steps) for name in _JUDGED}
        for at in (0, 1)
    )
    figures = {n: f"its {n.upper()} is {score(now[n])} against {score(before[n])}" for n in now}
    lesser, greater = sorted([before["mae"], now["mae"]])
    if greater > LIMITS.other_unit * lesser > 0:
        reason = f"in backtests {figures['mae']}, as if the target were in another unit"
        yield hold_back("labels_changed", reason)
    elif now["mase"] > (1 + _margin(context)) * before["mase"] > 0:
        yield hold_back("worse_score", f"in backtests {figures['mase']}")
    else:
        yield Finding("comparison", f"Compared by each one's own backtests: {figures['mase']}.")


def _margin(context: Context) -> float:
    return LIMITS.allowance if context.has_same_data else _OTHER_ROWS
