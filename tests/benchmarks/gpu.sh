#!/usr/bin/env bash
# For whoever has a GPU: checks CUDA, times the step, and trains published cells, the cheapest first.
#
#     tests/benchmarks/gpu.sh MINUTES OUT [DATA_DIR]
#
# Each step leaves its record in OUT. When the time is up it exits with 124, and the same command goes on.
set -euo pipefail
if [[ $# -lt 2 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
  echo "Usage: $0 MINUTES OUT [DATA_DIR]" >&2
  exit 2
fi
deadline=$((SECONDS + 60 * $1)) out=$2 benchmarks=$(dirname "$0")
data_dir=(${3:+--data-dir "$3"})
python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'This needs a CUDA GPU.')"
mkdir -p "$out"

step() {
  local record=$out/$1.txt
  shift
  [ ! -f "$record" ] || return 0
  ((SECONDS < deadline)) || exit 124
  timeout --signal=INT --kill-after=10 $((deadline - SECONDS)) "$@" | tee "$record.unfinished"
  mv "$record.unfinished" "$record"
}

# One seed of a cell. The bench's folder keeps its checkpoint, its table and the published figure.
cell() {
  local bench=$1 column=$2 method=$3
  step "$bench-${column//:/-}-${method//[^[:alnum:]]/}" python -m nl_cli bench "$bench" \
    --only "$column" --only "$method" --seeds 1 --out "$out/$bench" "${data_dir[@]}"
}

step cuda python -m pytest "$benchmarks/../core/engine/test_cuda.py"
for backbone in fast-cnn resnet18 resnet34; do
  step "speed-$backbone" python "$benchmarks/speed.py" --data fashion-mnist --backbone "$backbone" \
    --samples 20000 --rounds 3 --seconds 1 "${data_dir[@]}"
done
step steps python "$benchmarks/steps.py"

for method in CE MEIDTM kMEIDTM; do
  cell meidtm-fashion-mnist instance:0.4 "$method"
done
cell rent-cifar10n human:worst CE
for estimator in VolMinNet TV Forward DualT; do
  for utilizer in FL RENT; do
    cell rent-cifar10n human:worst "$estimator w/ $utilizer"
  done
done
