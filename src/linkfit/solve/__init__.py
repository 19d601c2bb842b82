"""Solving: one Newton loop, and what changes its objective or its step."""
