"""The three tables on which fairness methods are usually compared."""

from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from skrank.datasets._fetch_files import Folder, PublicFile, locate
from skrank.datasets._fetch_german_codes import GERMAN_COLUMNS

_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
ADULT_TRAIN = PublicFile(
    f"{_UCI}/adult/adult.data", "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d"
)
ADULT_TEST = PublicFile(
    f"{_UCI}/adult/adult.test", "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05"
)
GERMAN = PublicFile(
    f"{_UCI}/statlog/german/german.data",
    "b21f3d81db8071257d5ff1deaeba1fd4303b62712e6fcc9715c7a86202cb5871",
)
COMPAS = PublicFile(
    "https://raw.githubusercontent.com/propublica/compas-analysis/"
    "bafff5da3f2e45eca6c2d5055faad269defd135a/compas-scores-two-years.csv",
    "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
)

_ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital_status"),
    *("occupation", "relationship", "race", "sex", "capital_gain", "capital_loss"),
    *("hours_per_week", "native_country", "income"),
]
_COMPAS_FEATURES = [
    *("sex", "age", "race", "juv_fel_count", "juv_misd_count", "juv_other_count"),
    *("priors_count", "c_charge_degree"),
]
# What happened later, and COMPAS's own verdict: useful for study, but they leak the target.
_COMPAS_EXTRAS = ["r_charge_degree", "decile_score", "score_text"]


def fetch_adult(
    *, data_home: Folder = None, download_if_missing: bool = True, return_X_y: bool = False
) -> Any:
    """Load the Adult census table (Becker and Kohavi, 1996): 48,842 people and their income.

    Unknown values are NaN; 45,222 rows have none. The first 32,561 rows are the published
    training set. The usual protected columns are ``sex`` and ``race``.

    Parameters
    ----------
    data_home : path, default=None
        The cache folder; by default ``skrank`` in scikit-learn's data home. A copy in the
        folder that the environment variable ``SKRANK_DATA`` names is read first.
    download_if_missing : bool, default=True
        If False, raise instead of downloading.
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a Bunch.

    Returns
    -------
    Bunch
        ``data`` is a DataFrame of 14 columns, with text as categories. ``target`` is 1 for an
        income over $50,000, else 0. Also ``frame`` (both together), ``feature_names``,
        ``target_names`` and ``DESCR``.

    Examples
    --------
    >>> from skrank.datasets import fetch_adult
    >>> X, y = fetch_adult(return_X_y=True)  # doctest: +SKIP
    """
    parts = [
        pd.read_csv(
            locate(file, data_home, download_if_missing),
            names=_ADULT_COLUMNS,
            skipinitialspace=True,
            na_values="?",
            comment="|",
        )
        for file in (ADULT_TRAIN, ADULT_TEST)
    ]
    frame = pd.concat(parts, ignore_index=True)
    frame["income"] = frame["income"].str.startswith(">").astype("int64")
    credit = "Adult, by Barry Becker and Ronny Kohavi (1996), UCI Machine Learning Repository."
    return _bunch(frame, _ADULT_COLUMNS[:-1], ["<=50K", ">50K"], credit, return_X_y)


def fetch_german_credit(
    *, data_home: Folder = None, download_if_missing: bool = True, return_X_y: bool = False
) -> Any:
    """Load the German credit table (Hofmann, 1994): 1,000 loans and their risk.

    Codes such as ``A93`` are replaced by their meanings, as Grömping (2019) corrected them. The
    usual protected column is ``age``, with groups cut at 25. Sex cannot be told from this file.

    Parameters
    ----------
    data_home, download_if_missing, return_X_y
        As for :func:`fetch_adult`.

    Returns
    -------
    Bunch
        As for :func:`fetch_adult`. ``data`` has 20 columns. ``target`` is 1 for a bad risk.

    Examples
    --------
    >>> from skrank.datasets import fetch_german_credit
    >>> X, y = fetch_german_credit(return_X_y=True)  # doctest: +SKIP
    """
    path = locate(GERMAN, data_home, download_if_missing)
    frame = pd.read_csv(path, sep=" ", names=[*GERMAN_COLUMNS, "bad_risk"])
    for column, meanings in GERMAN_COLUMNS.items():
        if meanings:
            frame[column] = frame[column].map(meanings)
    frame["bad_risk"] -= 1
    credit = "German credit, by Hans Hofmann (1994), UCI Machine Learning Repository."
    credit += " The meanings of its codes are by Ulrike Grömping (2019)."
    return _bunch(frame, list(GERMAN_COLUMNS), ["good", "bad"], credit, return_X_y)


def fetch_compas(
    *, data_home: Folder = None, download_if_missing: bool = True, return_X_y: bool = False
) -> Any:
    """Load ProPublica's COMPAS table (2016): 6,172 defendants, and who was arrested again.

    As in ProPublica's analysis, the rows are those scored within 30 days of the arrest. Names,
    dates and case numbers are left out. The usual protected columns are ``race`` and ``sex``.

    Parameters
    ----------
    data_home, download_if_missing, return_X_y
        As for :func:`fetch_adult`.

    Returns
    -------
    Bunch
        As for :func:`fetch_adult`. ``data`` has 8 columns. ``target`` is 1 for a new charge
        within two years. ``frame`` also has that charge's degree and COMPAS's own scores.

    Examples
    --------
    >>> from skrank.datasets import fetch_compas
    >>> X, y = fetch_compas(return_X_y=True)  # doctest: +SKIP
    """
    frame = pd.read_csv(locate(COMPAS, data_home, download_if_missing))
    frame = frame[frame["days_b_screening_arrest"].abs() <= 30].reset_index(drop=True)
    frame["c_charge_degree"] = frame["c_charge_degree"].map({"F": "felony", "M": "misdemeanor"})
    frame = frame[[*_COMPAS_FEATURES, *_COMPAS_EXTRAS, "two_year_recid"]]
    credit = "COMPAS scores in Broward County, Florida, collected by ProPublica (2016)."
    return _bunch(frame, _COMPAS_FEATURES, ["no new charge", "new charge"], credit, return_X_y)


def _bunch(
    frame: pd.DataFrame, features: list[str], target_names: list[str], credit: str, as_pair: bool
) -> Any:
    """Package a frame whose last column is the target."""
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    data, target = frame[features].copy(), frame.iloc[:, -1].copy()
    if as_pair:
        return data, target
    return Bunch(
        data=data,
        target=target,
        frame=frame,
        feature_names=list(features),
        target_names=target_names,
        DESCR=credit,
    )
