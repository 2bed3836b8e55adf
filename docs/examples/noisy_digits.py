"""scikit-learn's digits, of whose training labels 35% name the next digit."""

import torch
from sklearn.datasets import load_digits

pixels, digits = map(torch.tensor, load_digits(return_X_y=True))
generator = torch.Generator().manual_seed(0)
trained, tested = torch.randperm(len(digits), generator=generator).tensor_split([1400])
inputs, test_inputs = pixels[trained].float() / 16, pixels[tested].float() / 16
clean, test_clean = digits[trained], digits[tested]
labels = (clean + (torch.rand(len(clean), generator=generator) < 0.35)) % 10
