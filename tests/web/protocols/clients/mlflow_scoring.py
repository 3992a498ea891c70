"""Run by test_clients.py with the clients' Python: MLflow's scoring client."""

import json
import sys

import pandas as pd
from mlflow.pyfunc.scoring_server.client import ScoringServerClient

client = ScoringServerClient(*sys.argv[1].removeprefix("http://").split(":"))
rows = json.load(sys.stdin)
frame = pd.DataFrame(rows)


def answer(data):
    probabilities = client.invoke(data, params={"predict_method": "predict_proba"})
    return {
        "labels": client.invoke(data).get_predictions("ndarray").tolist(),
        "probabilities": probabilities.get_predictions().to_numpy().tolist(),
    }


client.wait_server_ready()
forms = {
    "frame": answer(frame),
    "array": answer(frame.to_numpy()),
    "columns": answer({name: frame[name].to_numpy() for name in frame}),
    "records": answer(rows),
}
try:
    client.invoke(frame.assign(sex="x"))
except Exception as refusal:
    checks = [client.get_version()[0].isdigit(), "INVALID_PARAMETER_VALUE" in str(refusal)]
    print(json.dumps({"forms": forms, "checks": checks, "error": str(refusal)}))
