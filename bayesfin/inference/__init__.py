"""Sampling, verdicts, forecasts and stored fits."""
