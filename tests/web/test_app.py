import sys

import pytest

from fitserve.store.folder import EXAMPLES
from tests.processes import Server
from tests.rows import FLOWER

USERS_APP = f"""
import fastapi
import fitserve
import pydantic

inner = fitserve.create_app(models={str(EXAMPLES)!r})

@inner.middleware("http")
async def refuse(request, call_next):
    if "x-refuse" in request.headers:
        return fastapi.Response(status_code=403)
    return await call_next(request)

class Feedback(pydantic.BaseModel):
    stars: int

@inner.post("/feedback")
def feedback(given: Feedback):
    return given.stars

inner.get("/v1/stock")(lambda: 7)

class Error(pydantic.BaseModel):
    code: int

@inner.get("/orders", responses={{409: {{"model": Error}}}})
def orders():
    raise fastapi.HTTPException(404)

app = fastapi.FastAPI()
app.get("/health")(lambda: "mine")
app.mount("/ml", inner)
"""


@pytest.fixture(scope="module")
def mounted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "app.py").write_text(USERS_APP)
    with Server(command=[sys.executable, "-m", "uvicorn", "app:app"], cwd=folder) as server:
        yield server.http


@pytest.mark.parametrize("path", ["/ml/predict", "/ml/models/iris/predict_proba", "/ml/explain"])
def test_a_users_middleware_guards_the_prediction_routes(mounted, path):
    assert mounted.post(path, json=FLOWER).json()["prediction"] == "setosa"
    assert mounted.post(path, json=FLOWER, headers={"X-Refuse": "1"}).status_code == 403


def test_a_mounted_app_serves_its_docs_and_their_assets(mounted):
    page = mounted.get("/ml/docs").text
    assert "//" not in page
    for asset in ("static/swagger/swagger-ui-bundle.js", "static/docs.js"):
        assert f'"{asset}"' in page
        assert mounted.get(f"/ml/{asset}").status_code == 200


def test_a_user_may_add_a_route_beside_those_of_a_protocol(mounted):
    assert mounted.get("/ml/v1/stock").json() == 7
    assert ":predict" in mounted.get("/ml/v1/stocks").json()["error"]


def test_a_users_route_keeps_its_own_404_and_a_schema_with_a_name_of_ours(mounted):
    assert mounted.get("/ml/orders").json() == {"detail": "Not Found"}
    assert "There is no route" in mounted.get("/ml/order").json()["detail"]
    document = mounted.get("/ml/openapi.json").json()
    [content] = document["paths"]["/orders"]["get"]["responses"]["409"]["content"].values()
    schemas = document["components"]["schemas"]
    assert [*schemas[content["schema"]["$ref"].rpartition("/")[2]]["properties"]] == ["code"]
    assert [*schemas["Error"]["properties"]] == ["detail"]


def test_a_route_that_a_user_adds_is_in_the_document_with_its_schema(mounted):
    document = mounted.get("/ml/openapi.json").json()
    assert {"/feedback", "/predict"} <= document["paths"].keys()
    assert {"Feedback", "iris.Row"} <= document["components"]["schemas"].keys()
    assert mounted.post("/ml/feedback", json={"stars": 5}).json() == 5
