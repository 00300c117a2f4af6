"""Each estimator, metric, splitter and sampler of an installed library has a model, or a reason to have none."""

import importlib
import inspect
import pkgutil

import pytest
from static_support import LIBRARIES

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

PACKAGES = [
    "catboost",
    "category_encoders",
    "feature_engine",
    "imblearn",
    "lightgbm",
    "sklearn",
    "skrub",
    "xgboost",
]
PROTOCOL_METHODS = ("fit", "fit_resample", "split")
METRIC_MODULES = ("sklearn.metrics", "imblearn.metrics")
INTERNAL_MODULES = {"conftest", "estimator_checks", "experimental", "externals", "testing", "tests", "utils"}
# The reason why each of these has no model. A result that depends on one is unverified.
EXCLUSIONS = {
    "an abstract base class": """
        BaseCrossValidator BaseDecisionTree BaseEnsemble BaseSampler BaseShuffleSplit SamplerMixin SingleColumnTransformer
    """,
    "its result has other rows than its input": "PatchExtractor",
    "it is an index for nearest neighbours, and predicts nothing": "HnswEstimator",
    "it learns from an auxiliary table, which may or may not hold the held-out rows": """
        AggJoiner InterpolationJoiner MultiAggJoiner
    """,
    "it runs a deferred graph of skrub operations": "OptunaParamSearch ParamSearch",
    "it scores a clustering, and no prediction for held-out rows": """
        adjusted_mutual_info_score adjusted_rand_score calinski_harabasz_score completeness_score consensus_score
        davies_bouldin_score fowlkes_mallows_score homogeneity_completeness_v_measure homogeneity_score
        normalized_mutual_info_score pair_confusion_matrix rand_score silhouette_samples
        silhouette_score v_measure_score
    """,
    "it computes distances between rows": """
        euclidean_distances nan_euclidean_distances pairwise_distances pairwise_distances_argmin
        pairwise_distances_argmin_min pairwise_distances_chunked pairwise_kernels
    """,
    "it is given scores or scorers, and no predictions": """
        auc check_scoring get_scorer_names make_index_balanced_accuracy
    """,
}
EXCLUDED = {name for names in EXCLUSIONS.values() for name in names.split()}


def iterate_public_modules(module):
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_") and child.name not in INTERNAL_MODULES:
            try:
                yield from iterate_public_modules(importlib.import_module(f"{module.__name__}.{child.name}"))
            except ImportError:
                continue  # it needs an optional dependency, such as Dask


def list_public_callables(package):
    """Return the qualified names of the estimators, splitters, samplers and metrics that `package` exports."""
    names = set()
    for module in iterate_public_modules(importlib.import_module(package)):
        exported = getattr(module, "__all__", None)
        if exported is None and package == "sklearn" and module.__name__.count(".") == 1:
            exported = [name for name in vars(module) if not name.startswith("_")]
        for name in exported or ():
            member = getattr(module, name, None)
            if not getattr(member, "__module__", "").startswith(package):
                continue
            is_estimator = inspect.isclass(member) and any(
                hasattr(member, method) for method in PROTOCOL_METHODS
            )
            if is_estimator or (module.__name__ in METRIC_MODULES and inspect.isfunction(member)):
                names.add(f"{module.__name__}.{name}")
    return names


@pytest.mark.parametrize("package", PACKAGES)
def test_each_public_callable_is_modelled_or_excluded(package):
    pytest.importorskip(package)
    importlib.import_module("sklearn.experimental.enable_iterative_imputer")
    importlib.import_module("sklearn.experimental.enable_halving_search_cv")
    names = list_public_callables(package)
    assert len(names) >= 3
    unmodelled = {name for name in names if LIBRARIES.find(name) is None}
    assert sorted(name for name in unmodelled if name.rpartition(".")[2] not in EXCLUDED) == []
    assert sorted(name for name in names - unmodelled if name.rpartition(".")[2] in EXCLUDED) == []
