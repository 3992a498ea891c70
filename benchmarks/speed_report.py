"""The speed benchmark's table, its verdict on each target, and its chart."""

from matplotlib import rc_context
from matplotlib.figure import Figure

from fitserve.store.folder import EXAMPLE_NAMES

SERVERS = {
    "fitserve": "fitserve serve",
    "earlier": "fitserve serve, at the earlier commit",
    "create_app": "fitserve.create_app",
    "bare": "Bare ASGI app",
    "onnx": "FastAPI + onnxruntime",
    "batching": "MLServer, adaptive batching",
    "mlserver": "MLServer",
    "plain": "FastAPI + scikit-learn",
}
KINDS = {
    "one": "One row",
    "1,000": "1,000 JSON records",
    "10,000": "10,000 JSON records",
    "v2": "1,000 rows as V2 tensors",
    "models 3": "One row, 3 models loaded",
    "models 100": "One row, 100 models loaded",
    "models spread": "One row, spread over 98 of the 100",
}
MODELS = ("iris", "titanic", "spam", "forest", "boosting")
_NO_SLOWER = 0.95
"""Two runs of one server differ by about this much."""


def print_figures(trials, starts) -> bool:
    """Print the table and the targets, and say whether all were met."""
    print("| Request | Server | " + " | ".join(MODELS) + " |\n| --- | --- |" + " ---: |" * 5)
    for kind, request in KINDS.items():
        for server, label in SERVERS.items():
            found = [trials.get((kind, model, server)) for model in MODELS]
            if any(found):
                cells = [_cell(trial, kind == "one") if trial else "" for trial in found]
                print(f"| {request} | {label} | {' | '.join(cells)} |")
    print("\nRows a second, and in brackets p50 / p99 in milliseconds.\n")
    for name, (seconds, megabytes) in starts.items():
        print(f"{SERVERS[name]}: first prediction in {seconds:.2f} s, {megabytes:.0f} MB resident")
    verdicts = []
    for what, value, relation, target in _targets(trials, starts):
        verdicts.append(value >= target if relation == ">=" else value <= target)
        print(f"{'met ' if verdicts[-1] else 'MISS'} {what}: {value:.2f} ({relation} {target})")
    return all(verdicts)


def _cell(trial, with_latency):
    rate = f"{float(f'{trial.rows_a_second:.3g}'):,.0f}"
    return (
        f"{rate} ({trial.median('p50'):.1f} / {trial.median('p99'):.1f})" if with_latency else rate
    )


def _targets(trials, starts):
    def versus(kind, model, server, target, own="fitserve"):
        if (kind, model, server) in trials:
            ours, theirs = trials[kind, model, own], trials[kind, model, server]
            what = f"{KINDS[kind]}, {model}, {SERVERS[own]}, times {SERVERS[server]}"
            yield what, ours.rows_a_second / theirs.rows_a_second, ">=", target

    def slowdown(model, more, fewer):
        rates = [trials[kind, model, "fitserve"].rows_a_second for kind in (fewer, more)]
        return f"{KINDS[more]}, {model}, a row's time over {fewer}", rates[0] / rates[1], "<=", 1.2

    for model in MODELS:
        for kind in KINDS:
            yield from versus(kind, model, "earlier", _NO_SLOWER)
        if model in EXAMPLE_NAMES:
            yield from versus("one", model, "plain", {"iris": 8, "titanic": 40, "spam": 5}[model])
        yield from versus("one", model, "bare", 0.6)
        yield from versus("one", model, "bare", 0.5, "create_app")
        yield from versus("one", model, "onnx", 2.5)
        yield from versus("1,000", model, "onnx", 0.75)
        ours = trials["one", model, "fitserve"]
        yield f"p99 over p50, {model}", ours.median("p99") / ours.median("p50"), "<=", 3
        if ("one", model, "mlserver") in trials:
            modes = {mode: trials["one", model, mode] for mode in ("mlserver", "batching")}
            yield from versus("one", model, max(modes, key=lambda m: modes[m].rows_a_second), 10)
            p99 = min(trial.median("p99") for trial in modes.values())
            yield f"p99 over MLServer's, {model}", ours.median("p99") / p99, "<=", 0.1
        yield from versus("1,000", model, "plain", 4 if model in EXAMPLE_NAMES else 1)
        yield from versus("v2", model, "mlserver", 2)
        if model in EXAMPLE_NAMES:
            yield slowdown(model, "10,000", "1,000")
    yield slowdown("iris", "models 100", "models 3")
    if not starts:
        return
    yield "Megabytes resident", starts["fitserve"][1], "<=", 100
    yield (
        "First prediction over the plain app's",
        starts["fitserve"][0] / starts["plain"][0],
        "<=",
        0.5,
    )


def draw_chart(trials, path):
    """One-row requests a second: a panel for each model, a bar for each server."""
    shown = [key for key in SERVERS if key in {trial[2] for trial in trials} - {"bare", "earlier"}]
    figure = Figure(figsize=(11, 2.9), layout="constrained")
    panels = figure.subplots(1, len(MODELS), sharey=True, sharex=True)
    for model, panel in zip(MODELS, panels, strict=True):
        found = [trials.get(("one", model, server)) for server in shown]
        rates = [trial.rows_a_second if trial else 0 for trial in found]
        colours = ["#0072b2" if "fitserve" in SERVERS[server] else "#999999" for server in shown]
        bars = panel.barh([SERVERS[server] for server in shown], rates, color=colours)
        panel.bar_label(bars, [_cell(t, False) if t else "" for t in found], padding=3, fontsize=9)
        panel.set(title=model, xticks=[])
        panel.margins(x=0.45)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("Requests a second: one row each, one worker on one core", fontsize=10)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fitserve"}):
        figure.savefig(path, metadata={"Date": None})
