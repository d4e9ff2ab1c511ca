from dataclasses import replace

import pytest

from interact_ood.engine import cost


@pytest.fixture(autouse=True)
def tables_always_pay(monkeypatch):
    """On networks this small the planner would rightly choose the dense engine, and leave nothing to test."""
    monkeypatch.setattr(cost, "CPU", replace(cost.CPU, dense_move=1.0))
