"""The three datasets on which `auto` is measured, and the pipeline that speeds are set against."""

import os
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline, make_union

from evenhand.data.spec import DataSpec
from evenhand.models.linear import logistic_regression
from evenhand.scan.experiment import ExperimentData, read_experiment

DATASETS = ("davidson", "hateval", "civilcomments")
_IDENTITIES = ("black", "white", "LGBTQ", "muslim", "other_religions")


def plain_pipeline() -> Pipeline:
    """The usual way to write the `linear` model in scikit-learn."""
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True),
    )
    return make_pipeline(features, logistic_regression(4, solver="newton-cg"))


def experiment_of(name: str) -> ExperimentData:
    if name != "civilcomments":
        spec = DataSpec.at(f"dataset:{name}", infer="dialect", minority=("aae", "hispanic"))
        return read_experiment(spec)
    path = Path(os.environ.get("EVENHAND_DATA", ".")) / "civilcomments" / "civilcomments.csv"
    return read_experiment(
        DataSpec.at(path, texts="comment_text", labels="toxic", members=_IDENTITIES)
    )
