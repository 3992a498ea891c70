"""Fits and saves models as notebooks do. Run by an older Python, in a folder that has data.csv."""

import importlib.util
import json
import warnings

import joblib
import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

warnings.simplefilter("ignore")
np.random.seed(0)
table = pd.read_csv("data.csv")
rows = table[["age", "income", "grade", "city", "shop"]]
native = rows.astype({"city": "category", "shop": "category"})
numbers = table[["income", "grade"]]
answers = {}


def save(name, model, inputs=rows, target=table.plan):
    model.fit(inputs[:100], target[:100])
    joblib.dump(model, f"{name}.joblib")
    answers[name] = getattr(model, "predict_proba", model.predict)(inputs).tolist()


def prepared(*steps, encoder=None):
    numeric = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    encoder = encoder or preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    parts = [
        ("numbers", numeric, rows.columns[:2]),
        ("words", encoder, make_column_selector(pattern="city|shop")),
    ]
    return make_pipeline(ColumnTransformer(parts, remainder="passthrough"), *steps)


logistic, forest = linear_model.LogisticRegression, ensemble.RandomForestClassifier(5)
members = [("a", logistic()), ("b", forest)]
save("search", GridSearchCV(prepared(logistic()), {"logisticregression__C": [1, 2]}, scoring="f1"))
save("one against the rest", prepared(logistic(solver="liblinear")), target=table.grade)
save("multinomial", prepared(logistic(multi_class="multinomial")))
save("forest", prepared(SelectKBest(k=5), forest))
save("boosting", prepared(ensemble.GradientBoostingClassifier(n_estimators=5)))
histograms = ensemble.HistGradientBoostingClassifier(max_iter=5, categorical_features="from_dtype")
save("histograms", histograms, native)
save("svm", prepared(PCA(3), SVC(probability=True)))
save("network", prepared(MLPClassifier(4, max_iter=20), encoder=preprocessing.TargetEncoder()))
save("calibration", prepared(CalibratedClassifierCV(forest, cv=2)))
save("voting", prepared(ensemble.VotingClassifier(members, voting="soft")))
save("stacking", prepared(ensemble.StackingClassifier(members, cv=2)))
logged = TransformedTargetRegressor(linear_model.Ridge(), func=np.log1p, inverse_func=np.expm1)
save("logged", prepared(logged), target=table.spend)
save("poisson", prepared(linear_model.PoissonRegressor()), target=table.spend)
save("array", make_pipeline(preprocessing.PowerTransformer(), GaussianNB()), numbers.to_numpy())
bins = preprocessing.KBinsDiscretizer(3, strategy="uniform")
save("bins", make_pipeline(preprocessing.MaxAbsScaler(), bins, logistic()), numbers)
save("text", make_pipeline(TfidfVectorizer(), MultinomialNB()), table.note)
save("neighbours", prepared(preprocessing.QuantileTransformer(), KNeighborsClassifier()))

if importlib.util.find_spec("xgboost"):
    import imblearn.over_sampling
    import imblearn.pipeline
    import lightgbm
    import xgboost

    is_gold, trees = (table.plan == "gold").astype(int), xgboost.XGBClassifier(n_estimators=5)
    save("xgboost", prepared(trees), target=is_gold)
    light = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, min_child_samples=3)
    save("lightgbm", light, native)
    voters = ensemble.VotingClassifier([("a", trees), ("b", light)], voting="soft")
    save("boosters voting", prepared(voters), target=is_gold)
    save("boosters stacked", prepared(ensemble.StackingClassifier(voters.estimators, cv=2)))
    save("booster calibrated", prepared(CalibratedClassifierCV(light, cv=2)))
    steps = prepared()[0], imblearn.over_sampling.SMOTE(), logistic()
    save("resampled", imblearn.pipeline.make_pipeline(*steps))

with open("answers.json", "w") as file:  # noqa: PTH123
    json.dump(answers, file)
