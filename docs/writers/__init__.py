"""The pages that docs/build.py writes from the code, one in each file. markdown.py and docstrings.py serve them all."""
