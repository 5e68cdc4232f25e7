"""Notebook A."""

PROMOTIONS = []
