#!/usr/bin/env bash
# The CUDA tests, then the GPU benchmarks. The one argument is CIFAR-10 as `--data` takes it.
set -euo pipefail
cd "$(dirname "$0")/../.."
python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'This needs a CUDA GPU.')"
python -m pytest tests/core/engine/test_cuda.py
for backbone in resnet34 resnet18 small-cnn; do
  python tests/benchmarks/speed.py --data "${1:-cifar10}" --backbone "$backbone"
done
python tests/benchmarks/steps.py
