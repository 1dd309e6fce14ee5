"""The names that cases and peers may use: all of skrank's public ones, and these."""

import subprocess
from importlib import import_module

import illico
import numpy as np
import pandas as pd
import ranx
import scanpy
from anndata import AnnData
from fairlearn import metrics as fairlearn_metrics
from fairlearn.preprocessing import CorrelationRemover
from imblearn.over_sampling import RandomOverSampler
from interpret.utils import measure_interactions
from matplotlib import pyplot as plt
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import NMF
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import DMatrix, XGBClassifier, XGBRegressor

import skrank

MODULES = "selection interaction preprocessing decomposition fairness ranking tl datasets"
PUBLIC = {
    name: getattr(module, name)
    for module in (import_module(f"skrank.{each}") for each in MODULES.split())
    for name in module.__all__
}
OTHERS = [
    *(AnnData, CorrelationRemover, DMatrix, GridSearchCV, NearestCentroid, NMF),
    *(OneHotEncoder, RandomOverSampler, SelectKBest, StandardScaler, XGBClassifier, XGBRegressor),
    *(f_classif, illico, make_column_selector, make_column_transformer),
    *(make_pipeline, measure_interactions, ndcg_score, ranx, scanpy, subprocess),
]
NAMES = PUBLIC | {each.__name__: each for each in OTHERS}
NAMES |= {"np": np, "pd": pd, "plt": plt, "stats": stats, "tl": skrank.tl}
NAMES["fairlearn"] = fairlearn_metrics
