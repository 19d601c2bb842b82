"""Formulas: their syntax, their expression trees, and terms bound to levels and knots."""
