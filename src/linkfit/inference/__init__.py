"""Inference: covariance, tests, intervals, effects, checks and comparison."""
