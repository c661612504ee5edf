"""Notes on a result. The text is for people, and the code is for programs."""

from enum import StrEnum, auto

import pandas as pd

from sympatry.core.tables import Tables


class Code(StrEnum):
    """What a note is about. Results folders keep these names, so they never change."""

    # Failures
    BAD_INPUT = auto()
    FIT_FAILED = auto()
    UNEXPECTED_ERROR = auto()

    # Data
    INPUT_READ = auto()
    ABSENCES_UNUSED = auto()
    RECORDS_LEFT_OUT = auto()
    SITES_LEFT_OUT = auto()
    SITES_FAR_AWAY = auto()

    # Validation
    RANDOM_FOLDS = auto()
    TOO_SCARCE = auto()
    FOLD_UNSCORED = auto()
    UNSCORED = auto()
    NO_NULL_TEST = auto()

    # Ranges
    NO_RANGE = auto()
    REGIONS = auto()
    NO_DRAWS = auto()
    NO_OVERLAP = auto()
    TEST = auto()
    TEST_SITES_SEEN = auto()

    # Single models
    ESTIMATOR = auto()
    MADE_ELSEWHERE = auto()
    CHECK_SKIPPED = auto()

    # Repeat visits
    ONE_VISIT = auto()

    # Ensembles
    ENSEMBLE = auto()
    MEMBER_LEFT_OUT = auto()

    # Joint models
    JOINT = auto()

    # Chains and communities
    PAPER_PROTOCOL = auto()
    UPPER_MAP_UNUSED = auto()
    EDGES_LEFT_OUT = auto()
    NOT_FOCAL = auto()
    EVENT_WITHOUT_EFFECT = auto()

    @property
    def level(self) -> str:
        """A "failure" means that a result is missing, and the run's exit status says so."""
        failures = Code.BAD_INPUT, Code.FIT_FAILED, Code.UNEXPECTED_ERROR
        return "failure" if self in failures else "note"


def note(code: Code, text: str, species: str | None = None) -> Tables:
    """One row of the "notes" table, to be `merged` with other tables."""
    row = {"level": [code.level], "text": [text], "code": [code.value]}
    return {"notes": pd.DataFrame(row if species is None else {"species": [species], **row})}
