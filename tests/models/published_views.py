"""Inputs and printed results of He and Litterman (1999) and Idzorek (2005)."""

import numpy as np
import pandas as pd

import bayesfin as bf

COUNTRIES = ["Australia", "Canada", "France", "Germany", "Japan", "UK", "USA"]
_CORRELATION = [
    [1.0, 0.488, 0.478, 0.515, 0.439, 0.512, 0.491],
    [0.488, 1.0, 0.664, 0.655, 0.31, 0.608, 0.779],
    [0.478, 0.664, 1.0, 0.861, 0.355, 0.783, 0.668],
    [0.515, 0.655, 0.861, 1.0, 0.354, 0.777, 0.653],
    [0.439, 0.31, 0.355, 0.354, 1.0, 0.405, 0.306],
    [0.512, 0.608, 0.783, 0.777, 0.405, 1.0, 0.652],
    [0.491, 0.779, 0.668, 0.653, 0.306, 0.652, 1.0],
]
_VOLATILITY = [0.16, 0.203, 0.248, 0.271, 0.21, 0.2, 0.187]
COV = pd.DataFrame(_CORRELATION * np.outer(_VOLATILITY, _VOLATILITY), COUNTRIES, COUNTRIES)
MARKET = pd.Series([0.016, 0.022, 0.052, 0.055, 0.116, 0.124, 0.615], COUNTRIES)
EQUILIBRIUM = [3.9, 6.9, 8.4, 9.0, 4.3, 6.8, 7.6]
_GERMANY = {"Germany": 1, "France": -0.295, "UK": -0.705}
_CANADA = {"Canada": 1, "USA": -1}
VIEWS = {
    4: [bf.View(_GERMANY, 0.05)],
    5: [bf.View(_GERMANY, 0.05), bf.View(_CANADA, 0.03)],
    6: [bf.View(_GERMANY, 0.05), bf.View(_CANADA, 0.04)],
    7: [bf.View(_GERMANY, 0.05, confidence=1 / 3), bf.View(_CANADA, 0.04)],
}
VIEWS[8] = [*VIEWS[7], bf.View({"Canada": 1, "Japan": -1}, 0.0412)]
# By table: means and weights in percent, and lambda. Table 4's text gives lambda / 1.05 as 0.302.
TABLES = {
    4: (
        [4.3, 7.6, 9.3, 11.0, 4.5, 7.0, 8.1],
        [1.5, 2.1, -4.0, 35.4, 11.0, -9.5, 58.6],
        [0.317],
    ),
    5: (
        [4.4, 8.7, 9.5, 11.2, 4.6, 7.0, 7.5],
        [1.5, 41.9, -3.4, 33.6, 11.0, -8.2, 18.8],
        [0.298, 0.418],
    ),
    6: (
        [4.4, 9.1, 9.5, 11.3, 4.6, 7.0, 7.3],
        [1.5, 53.3, -3.3, 33.1, 11.0, -7.8, 7.3],
        [0.292, 0.538],
    ),
    7: (
        [4.3, 8.9, 9.3, 10.6, 4.6, 6.9, 7.2],
        [1.5, 53.9, -0.5, 23.6, 11.0, -1.1, 6.8],
        [0.193, 0.544],
    ),
    8: (
        [4.3, 8.9, 9.3, 10.6, 4.6, 6.9, 7.2],
        [1.5, 53.9, -0.5, 23.6, 11.0, -1.1, 6.8],
        [0.193, 0.544, 0.0],
    ),
}

CLASSES = [
    "US Bonds",
    "Intl Bonds",
    "US Large Growth",
    "US Large Value",
    "US Small Growth",
    "US Small Value",
    "Intl Dev Equity",
    "Intl Emerg Equity",
]
_CLASS_COV = [
    [0.001005, 0.001328, -0.000579, -0.000675, 0.000121, 0.000128, -0.000445, -0.000437],
    [0.001328, 0.007277, -0.001307, -0.00061, -0.002237, -0.000989, 0.001442, -0.001535],
    [-0.000579, -0.001307, 0.059852, 0.027588, 0.063497, 0.023036, 0.032967, 0.048039],
    [-0.000675, -0.00061, 0.027588, 0.029609, 0.026572, 0.021465, 0.020697, 0.029854],
    [0.000121, -0.002237, 0.063497, 0.026572, 0.102488, 0.042744, 0.039943, 0.065994],
    [0.000128, -0.000989, 0.023036, 0.021465, 0.042744, 0.032056, 0.019881, 0.032235],
    [-0.000445, 0.001442, 0.032967, 0.020697, 0.039943, 0.019881, 0.028355, 0.035064],
    [-0.000437, -0.001535, 0.048039, 0.029854, 0.065994, 0.032235, 0.035064, 0.079958],
]
CLASS_COV = pd.DataFrame(_CLASS_COV, CLASSES, CLASSES)
CLASS_MARKET = pd.Series([0.1934, 0.2613, 0.1209, 0.1209, 0.0134, 0.0134, 0.2418, 0.0349], CLASSES)
CLASS_EQUILIBRIUM = [0.08, 0.67, 6.41, 4.08, 7.43, 3.7, 4.8, 6.6]
CLASS_OMEGA = [0.000709, 0.000141, 0.000866]
CLASS_MEANS = [0.07, 0.5, 6.5, 4.32, 7.59, 3.94, 4.93, 6.84]
CLASS_WEIGHTS = [29.88, 15.59, 9.35, 14.82, 1.04, 1.65, 27.81, 3.49]
CLASS_SURE_WEIGHTS = [43.82, 1.65, 3.81, 20.37, 0.42, 2.26, 35.21, 3.49]
CLASS_CONFIDENCE = [43.06, 43.06, 33.02, 33.02, 33.02, 33.02, 32.94]


def he_litterman(views=(), **options):
    return bf.models.black_litterman(cov=COV, market_weights=MARKET, views=views, **options)


def idzorek(confidence=None):
    growth = dict(zip(CLASSES[2:6], [0.9, -0.9, 0.1, -0.1], strict=True))
    views = [
        bf.View("Intl Dev Equity", 0.0525, confidence=confidence),
        bf.View({"Intl Bonds": 1, "US Bonds": -1}, 0.0025, confidence=confidence),
        bf.View(growth, 0.02, confidence=confidence),
    ]
    return bf.models.black_litterman(
        cov=CLASS_COV,
        market_weights=CLASS_MARKET,
        views=views,
        tau=0.025,
        risk_aversion="implied",
        market_premium=0.03,
    )
