"""Judges predictors on days that they have not seen."""
