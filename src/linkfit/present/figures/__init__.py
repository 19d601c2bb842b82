"""Figures. Only `style` imports Matplotlib, so import these modules when a plot is asked for."""
