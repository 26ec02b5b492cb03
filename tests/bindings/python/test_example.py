import re
from pathlib import Path

import libraries
import pytest

EXAMPLE = Path(__file__).parents[3] / "examples/python/train.py"


def test_the_example_trains_and_reads_its_checkpoint_back(run_python):
    import torch

    if libraries.SIMULATED and torch.cuda.is_available():
        pytest.skip("PyTorch's GPU is not on the simulated node")
    output = run_python(EXAMPLE.read_text())
    assert float(re.search(r"a loss of (\d+\.\d+)", output)[1]) < 1
    assert output.endswith("The checkpoint matches the model.")
