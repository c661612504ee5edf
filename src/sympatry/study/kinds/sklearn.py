"""`kind = "sklearn"`: any of scikit-learn's classifiers and regressors, by name."""

from pydantic import Field
from sklearn.base import BaseEstimator
from sklearn.utils import all_estimators

from sympatry.core.errors import require_choice
from sympatry.study.kinds import EstimatorSection
from sympatry.study.reader import Reader


class Settings(EstimatorSection):
    name: str = Field(description="Its name in scikit-learn, such as RandomForestClassifier.")
    parameters: dict[str, object] = Field({}, description="Its own parameters, by name.")

    def estimator(self, reader: Reader) -> BaseEstimator:
        classes = dict(all_estimators(["classifier", "regressor"]))
        require_choice("scikit-learn estimator", self.name, classes)
        for parameter in self.parameters:
            require_choice(
                f"{self.name} parameter", parameter, classes[self.name]._get_param_names()
            )
        return classes[self.name](**self.parameters)
