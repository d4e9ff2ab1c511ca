"""Statements about stored runs."""
