"""scikit-learn estimators around `solve`. See docs/reference/estimators.md."""

try:
    from sklearn.utils.validation import validate_data  # noqa: F401
except ImportError as error:
    raise ImportError(
        "varspace.estimators needs scikit-learn 1.6 or later; install the extra varspace[sklearn]"
    ) from error

from varspace.estimators.cross_validated import VariationRegressorCV
from varspace.estimators.fixed_penalty import VariationClassifier, VariationRegressor

__all__ = ["VariationClassifier", "VariationRegressor", "VariationRegressorCV"]

for _name in __all__:
    globals()[_name].__module__ = __name__  # pickles name the classes by their public place
