"""Plants copies, leaks, blanks and off-topic pictures among CIFAR-10's, and finds them with nl and with Datalab.

    python tests/benchmarks/faults.py cifar10n/ /usr/share/datasets/fashion-mnist
    python tests/benchmarks/faults.py cifar10n-dinov2/ --scale

Datalab gets the features that nl computed, and the pictures; its dark, light and low-information ones
count as blank. A pair counts as found if both are reported together.
"""

import argparse
import io
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import append_record, hardware
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images

import nlcore
from nl_plugins.data.mnist import FashionMnist
from nl_plugins.data.parquet import Parquet
from nlcore.config import Request, choose
from nlcore.engine import Hardware, Silent
from nlcore.runs import assemble

PLAIN = ("low_information", "dark", "light")
COUNT, TESTED, EACH = 2000, 400, 30


def off_topic(index, garments, generator):
    """In turn: a garment, some lines of writing, a chart, and a piece of a photograph of a flower or a temple."""
    if index % 4 == 0:
        return Image.fromarray(garments[generator.integers(len(garments)), ..., 0].numpy()).convert("RGB")
    if index % 4 == 3:
        top, left = generator.integers(200), generator.integers(100, 300)
        return Image.fromarray(
            load_sample_images().images[index // 4 % 2][top : top + 200, left : left + 200]
        )
    draw = ImageDraw.Draw(image := Image.new("RGB", (64, 64), "white"))
    for place in range(2, 60, 12):
        if index % 4 == 1:
            draw.text((2, place), "".join(generator.choice([*"abcdefgh 0123"], 12)), "black")
        else:
            draw.rectangle(
                (place, generator.integers(50), place + 8, 62), tuple(generator.integers(256, size=3))
            )
    return image


def plant(root, cifar, garments, seed, clean):
    """Gives each kind's planted ids; for pairs, as sets of two."""
    generator, planted = (
        np.random.default_rng(seed),
        {kind: set() for kind in ("duplicate", "leak", "blank", "outlier")},
    )

    def save(image, split, label, name):
        (path := root / split / cifar.classes[label] / f"{name}.png").parent.mkdir(
            parents=True, exist_ok=True
        )
        image.resize((32, 32), Image.Resampling.BICUBIC).save(path)
        return path.relative_to(root).as_posix()

    rows = generator.choice(len(cifar.train), COUNT, replace=False).tolist()
    for place, row in enumerate(rows):
        image, label = Image.fromarray(cifar.train.inputs[row].numpy()), int(cifar.train.labels[row])
        own = save(image, "test" if place >= COUNT - TESTED else "train", label, row)
        if place < 2 * EACH and not clean:
            kind, split = ("duplicate", "train") if place % 2 else ("leak", "test")
            image.resize((int(generator.choice([24, 28, 48, 100])),) * 2).save(
                copy := io.BytesIO(), "JPEG", quality=85
            )
            planted[kind].add(
                frozenset((own, save(Image.open(copy), split, (label + (place % 3 == 0)) % 10, f"c{row}")))
            )
    for index in range(0 if clean else EACH):
        pixels = generator.choice([2, 128, 253]) + generator.integers(-2, 3, (32, 32, 3)) * (index % 2)
        planted["blank"].add(save(Image.fromarray(pixels.astype(np.uint8)), "train", index % 10, f"b{index}"))
        planted["outlier"].add(
            save(off_topic(index, garments, generator), "train", generator.integers(10), f"o{index}")
        )
    return planted


def with_nl(root, seed):
    findings = pd.DataFrame(nlcore.audit(root, seed=seed).findings)
    return {
        kind: {frozenset((row.id, row.related_id)) if row.related_id else row.id for row in rows.itertuples()}
        for kind, rows in findings.groupby("kind")
    }


def with_datalab(root):
    import datasets
    from cleanlab import Datalab

    data = assemble(
        choose(Request.of({"data": root, "freeze": True})), Hardware(), Silent(), dry=False
    ).splits.data
    ids, features = (
        np.array([*data.train.ids, *data.test.ids]),
        np.concatenate([data.train.inputs, data.test.inputs]),
    )
    columns = {
        "image": [str(root / name) for name in ids],
        "label": [*data.train.labels.tolist(), *data.test.labels.tolist()],
    }
    lab = Datalab(
        datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image()),
        label_name="label",
        image_key="image",
        verbosity=0,
    )
    lab.find_issues(
        features=features,
        issue_types={"near_duplicate": {}, "outlier": {}, "image_issue_types": {name: {} for name in PLAIN}},
    )
    sets = lab.get_issues("near_duplicate")["near_duplicate_sets"]
    pairs = {frozenset((ids[row], ids[other])) for row, others in enumerate(sets) for other in others}
    leaks = {pair for pair in pairs if len({name.split("/")[0] for name in pair}) > 1}
    alone = {
        own: {name for kind in theirs for name in ids[lab.get_issues(kind)[f"is_{kind}_issue"]]}
        for own, theirs in (("outlier", ["outlier"]), ("blank", PLAIN))
    }
    return {"duplicate": pairs - leaks, "leak": leaks, **alone}


def scores(found, planted):
    """Precision, recall and the count. That blanks are also alike or unusual is held against neither tool."""
    result = {}
    for kind, truth in planted.items():
        own = found.get(kind, set())
        if kind != "blank":
            own = {each for each in own if not planted["blank"] & ({each} if isinstance(each, str) else each)}
        hits = len(own & truth)
        result[kind] = [round(hits / max(1, len(own)), 2), round(hits / max(1, len(truth)), 2), len(own)]
    return result


def compare(flags):
    cifar, garments = (
        Parquet(path=flags.path).load(),
        FashionMnist(data_dir=flags.fashion).load().train.inputs,
    )
    for seed in flags.seeds:
        for clean in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                planted = plant(Path(folder), cifar, garments, seed, clean)
                found = {"nl": with_nl(Path(folder), seed), "datalab": with_datalab(Path(folder))}
            yield {
                "seed": seed,
                "planted": not clean,
                **{name: scores(each, planted) for name, each in found.items()},
            }


def grow(flags):
    train, seconds = Parquet(path=flags.path, label_column="worse_label").load().train, {}
    for count in (500, 5000, 50_000):  # the first pays for the imports
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            nlcore.audit(train.inputs[:count], train.labels[:count], out=folder)
            seconds[count] = round(time.perf_counter() - started, 2)
    yield {"seconds": seconds, "ratio": round(seconds[50_000] / seconds[5000], 1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", type=Path, help="CIFAR-10N's Parquet shards")
    parser.add_argument("fashion", type=Path, nargs="?", help="Fashion-MNIST's folder")
    parser.add_argument("--scale", action="store_true", help="time an audit of ten times the embeddings")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--records", help="a JSON Lines file to append to")
    flags = parser.parse_args()
    for record in grow(flags) if flags.scale else compare(flags):
        append_record(flags.records, record | {"hardware": hardware()})
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
