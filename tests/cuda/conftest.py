import pytest
import torch
from pretended_cuda import pretended_cuda


@pytest.fixture
def pretended():
    with pretended_cuda() as device:
        yield device


@pytest.fixture
def cuda(request):
    """A real GPU if there is one."""
    if not torch.cuda.is_available():
        request.getfixturevalue("pretended")
