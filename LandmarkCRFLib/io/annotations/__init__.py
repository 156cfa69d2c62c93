"""Landmark and mask formats."""
