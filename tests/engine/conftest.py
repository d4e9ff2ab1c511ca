import pytest


@pytest.fixture(autouse=True)
def _on_tables(tables_always_pay):
    pass
