"""Interaction indices other than the profile of dividends."""
