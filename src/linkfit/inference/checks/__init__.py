"""Checks of a fitted model, as score tests that are sums over its rows."""
