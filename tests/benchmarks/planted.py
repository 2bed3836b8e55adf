"""Plants a T or a T(x) in Gaussian classes, and prints each estimator's T error, with `rent`, over three seeds.

python tests/benchmarks/planted.py --cases halves pairflip-10 --estimators crossfit meidtm
"""

import argparse
import statistics

import attrs
import torch
from common import append_record, hardware, print_table

import nlcore

SAMPLES, WIDTH = 10_000, 16


@attrs.define
class Regions(nlcore.NoiseModel):
    """In the marked region, 40% of labels go to the class after next. Elsewhere, 5% go to the next."""

    ring: bool = nlcore.option(False, "Mark the samples far from the centre of two features, not one half.")

    def corrupt(self, data):
        inputs, classes = data.train.inputs, torch.eye(len(data.classes))
        marked = inputs[:, -2:].norm(dim=1) > 3.5 if self.ring else inputs[:, -1] > 0

        def rows_of_t(rows, clean):
            inside = marked[rows]
            target = classes[(clean + 1 + inside) % len(classes)]
            return classes[clean].lerp(target, torch.where(inside, 0.4, 0.05).unsqueeze(1))

        return nlcore.Noise.drawn(rows_of_t, data.train.labels)


@attrs.define
class Uneven(nlcore.NoiseModel):
    """Each class has its own rate, from 10% to 40%, which two other classes share at three to one."""

    def corrupt(self, data):
        identity = torch.eye(count := len(data.classes))
        wrong = 0.75 * identity.roll(1, 1) + 0.25 * identity.roll(3 if count > 3 else 1, 1)
        return nlcore.Noise.drawn(
            identity.lerp(wrong, torch.linspace(0.1, 0.4, count)[:, None]), data.train.labels
        )


def problem(case, seed):
    generator, (name, _, count) = torch.Generator().manual_seed(seed), case.partition("-")
    classes = int(count or 5)
    width, labels = max(WIDTH, classes), torch.randint(classes, (SAMPLES,), generator=generator)
    inputs = (5 if classes > 10 else 4) * torch.eye(width)[labels] + torch.randn(
        SAMPLES, width, generator=generator
    )
    if name == "halves":
        inputs[:, -1] += 6 * torch.randint(2, (SAMPLES,), generator=generator) - 3
    if name == "ring":
        inputs[:, -2:] *= 3
    noises = {"halves": Regions(), "ring": Regions(ring=True), "uneven": Uneven()}
    return {
        "data": nlcore.Data(nlcore.Samples(inputs, labels), range(classes)),
        "noise": noises.get(name, f"{name}:0.3"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--cases", nargs="+", required=True, help="halves, ring, or symmetric-K, pairflip-K, uneven-K"
    )
    parser.add_argument("--estimators", nargs="+", required=True, help="each as NAME, or NAME,OPTION=VALUE")
    parser.add_argument("--records", help="a JSON Lines file to append to")
    flags, rows = parser.parse_args(), []
    for case in flags.cases:
        rows.append([case])
        for estimator in flags.estimators:
            name, *options = estimator.split(",")
            method = {
                "estimator": name,
                "utilizer": "rent",
                "set": dict(f"{name}.{each}".split("=") for each in options),
            }
            runs = [nlcore.run(**problem(case, seed), **method, seed=seed) for seed in range(3)]
            errors = [round(run.transition_error, 4) for run in runs]
            variation = [run.record["transition_variation"] for run in runs]
            record = {"case": case, "estimator": estimator, "errors": errors, "variation": variation}
            append_record(flags.records, record | {"hardware": hardware()})
            rows[-1].append(f"{statistics.fmean(errors):.3f}")
    print_table(["Case", *flags.estimators], rows)


if __name__ == "__main__":
    main()
