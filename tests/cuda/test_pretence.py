"""The pretended device must object to what a real one would."""

import pytest
import torch

from interact_ood import InputError, explain
from interact_ood.engine.tables.workspace import Workspace


@pytest.mark.parametrize(
    "fault",
    [
        lambda gpu, cpu: gpu + cpu,
        lambda gpu, cpu: torch.cat([cpu, gpu[1:].relu()]),
        lambda gpu, cpu: gpu.view(-1).numpy(),
        lambda gpu, cpu: cpu[gpu.long()],
        lambda gpu, cpu: gpu.index_select(0, cpu.long()),
        lambda gpu, cpu: gpu.__setitem__(slice(None), gpu.cpu() * gpu),
        lambda gpu, cpu: torch.rand(2, device="cuda", generator=torch.Generator()),
        lambda gpu, cpu: torch.nn.Linear(2, 2)(gpu),
        lambda gpu, cpu: torch.nn.Linear(2, 2).cuda()(cpu),
    ],
)
def test_misplaced_tensors_are_refused(fault, cuda):
    with pytest.raises((RuntimeError, TypeError)):
        fault(torch.zeros(2, device="cuda"), torch.zeros(2))


def test_transfers_are_counted(pretended):
    on_gpu = torch.ones(3).to("cuda", torch.float64)[torch.tensor([0, 1])] * torch.tensor(2.0)
    assert (on_gpu.device.type, on_gpu.dtype, on_gpu.cpu().device.type) == ("cuda", torch.float64, "cpu")
    assert on_gpu.sum().item() == 4
    assert pretended.counts == {"uploads": 1, "waits": 2}


def test_a_planted_fault_in_the_engine_is_caught(cuda, model, monkeypatch):
    monkeypatch.setattr(Workspace, "upload", lambda self, array: torch.tensor(array))
    with pytest.raises(InputError, match=r"fast engine failed.*device"):
        explain(model.cuda(), torch.randn(3, 32, 32), players=4, engine="fast")
