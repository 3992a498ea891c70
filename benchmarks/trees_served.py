"""Times the four tree models over HTTP, one row of `california` a request, beside MLServer."""

import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import joblib

from benchmarks import servers
from benchmarks.commands import timed
from benchmarks.tree_models import MODELS, features, fitted
from benchmarks.trials import Trial, run_in_turn, tensors
from benchmarks.workloads import Workload
from tests.processes import FITSERVE

ROUNDS, SECONDS = 3, 2
TIMES_FASTER = 10
LIBRARIES = ("catboost", "lightgbm", "xgboost-cpu")


def prepare(name: str, home: Path) -> Workload:
    saved, rows = fitted(name, "california"), features(name, "california", "test").astype(float)
    options = ["--data", saved.data, "--name", name, "--models", home / "models"]
    timed(FITSERVE, "import", saved.model, *options)
    model = joblib.load(saved.model)
    answers = model.predict(rows).reshape(-1, 1)
    # MLServer gets the form that answers a matrix soonest, as its own runtimes would load it.
    if name == "forest":
        del model.feature_names_in_
    (home / name).mkdir()
    joblib.dump(model.booster_ if name == "lightgbm" else model, home / name / "model.joblib")
    return Workload(name, rows.to_dict("records"), answers)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        home = Path(scratch)
        work = [prepare(name, home) for name in MODELS]
        ours = running.enter_context(servers.fitserve(home / "models"))
        theirs = running.enter_context(servers.mlserver(home, list(MODELS), LIBRARIES))
        as_tensor, trials = partial(tensors, output="predict"), {}
        for each in work:
            trials[each.name] = [Trial(ours, [f"/models/{each.name}/predict"], each)] + [
                Trial(theirs, [f"/v2/models/{each.name}{end}/infer"], each, as_tensor)
                for end in ("", servers.BATCHED)
            ]
        run_in_turn([trial for own in trials.values() for trial in own], ROUNDS, SECONDS)
    print("| Model | fitserve | MLServer | MLServer, adaptive batching | Ratio |")
    print("| --- | ---: | ---: | ---: | ---: |")
    missed = []
    for name, own in trials.items():
        rates = [trial.rows_a_second for trial in own]
        ratio = rates[0] / max(rates[1:])
        print(f"| {name} | {' | '.join(f'{rate:,.0f}' for rate in rates)} | {ratio:.1f} |")
        missed += [name] if ratio < TIMES_FASTER else []
    if missed:
        sys.exit(f"Under {TIMES_FASTER} times MLServer: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
