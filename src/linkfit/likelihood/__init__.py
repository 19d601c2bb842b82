"""Likelihoods: per-row loss, score and curvature as functions of the linear predictors."""
