"""Made-up embeddings of many classes, which come in families of ten that look alike."""

import torch
from torch.nn.functional import normalize

WIDTH, FAMILY, NOISE_RATE = 384, 10, 0.2


def embeddings(count, classes, mistakes="symmetric", seed=0, apart=0.2):
    """Unit vectors, noisy labels and clean ones. With `mistakes="alike"`, a wrong label is of the same family.

    Directions differ in their spread, and samples in how far they stray, so the classes are not quite Gaussian.
    """
    torch.manual_seed(seed)
    families = torch.randn(-(-classes // FAMILY), WIDTH).repeat_interleave(FAMILY, 0)[:classes]
    centres = 0.4 * families + apart * torch.randn(classes, WIDTH)
    mixing = torch.linalg.qr(torch.randn(WIDTH, WIDTH))[0] * torch.linspace(0.3, 1.3, WIDTH).unsqueeze(1)
    clean, features = torch.randperm(count) % classes, torch.empty(count, WIDTH)
    for rows in torch.arange(count).split(8192):
        strays = torch.randn(len(rows), WIDTH) * (0.25 * torch.randn(len(rows), 1)).exp()
        features[rows] = normalize((centres[clean[rows]] + strays) @ mixing)
    if mistakes == "alike":
        others = clean // FAMILY * FAMILY + (clean + torch.randint(1, FAMILY, (count,))) % FAMILY
    else:
        others = (clean + torch.randint(1, classes, (count,))) % classes
    return features, torch.where(torch.rand(count) < NOISE_RATE, others, clean), clean
