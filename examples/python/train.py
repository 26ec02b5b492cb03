"""Trains a small PyTorch model, and lets ferry move the model, its batches and its checkpoint.

pip install . torch && python examples/python/train.py
"""

import sys
import tempfile
from pathlib import Path

import torch

import ferry

device = "cuda" if torch.cuda.is_available() else "cpu"

torch.manual_seed(0)
inputs = torch.randn(8192, 256)
targets = inputs @ torch.randn(256, 1)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, targets), batch_size=256)

model = ferry.to(torch.nn.Linear(256, 1), device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x, y in ferry.prefetch(loader, device):  # the next batch moves during this step
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), y)
    torch.autograd.backward(loss)
    optimizer.step()
print(f"Trained on {device}, to a loss of {loss.item():.4f}.")

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "model.safetensors"
    ferry.save(model.state_dict(), path)
    loaded = ferry.load(path, device)

if not all(torch.equal(loaded[name], tensor) for name, tensor in model.state_dict().items()):
    sys.exit("WRONG: the checkpoint differs from the model.")
print("The checkpoint matches the model.")
