"""Bridges to Captum and shapiq."""
