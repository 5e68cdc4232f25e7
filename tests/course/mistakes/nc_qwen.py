"""Notebook C."""

PROMOTIONS = []
