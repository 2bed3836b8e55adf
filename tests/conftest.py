import torch

# The tests' tensors are tiny, and a second thread only waits for the first.
torch.set_num_threads(1)
