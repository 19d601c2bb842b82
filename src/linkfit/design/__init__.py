"""Designs: the products Xb, X'v and X'WX over coded, dense and sparse columns."""
