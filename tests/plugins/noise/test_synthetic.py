import attrs
import pytest
import torch

import nlcore
from nl_plugins.data.confusions import DIGITS, cifar10_confusions
from nl_plugins.noise.asymmetric import Asymmetric
from nl_plugins.noise.instance import Instance
from nl_plugins.noise.margin import Margin
from nl_plugins.noise.pairflip import PairFlip
from nl_plugins.noise.symmetric import Symmetric
from nlcore import Data, Samples, UsageError
from support import close

CIFAR10 = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def data_of(classes, count=200, inputs=None, **facts):
    inputs = torch.randn(count, 3) if inputs is None else inputs
    return Data(Samples(inputs, torch.arange(len(inputs)) % len(classes)), classes, **facts)


def own_rows(noise, data):
    clean = data.train.labels
    return noise.truth(torch.arange(len(clean)), clean) if callable(noise.truth) else noise.truth[clean]


def test_symmetric_noise():
    data = data_of(range(10))
    noise = Symmetric(rate=0.5).corrupt(data)
    assert noise.truth[0].tolist() == close([0.5] + [0.0556] * 9)
    assert noise.rate == 0.5
    assert torch.linalg.matrix_rank(Symmetric(rate=0.9).corrupt(data).truth) == 1


def test_pair_flip():
    assert PairFlip(rate=0.45).corrupt(data_of("abc")).truth[2].tolist() == close([0.45, 0, 0.55])


def test_asymmetric_noise_on_cifar10():
    data = data_of(CIFAR10, confusions=cifar10_confusions(CIFAR10))
    noise = Asymmetric(rate=0.4).corrupt(data)
    assert noise.rate == close(0.2)
    assert noise.truth[[9, 2, 4, 3, 5], [1, 0, 7, 5, 3]].tolist() == close([0.4] * 5)
    assert torch.linalg.matrix_rank(Asymmetric(rate=0.5).corrupt(data).truth) == 9


def test_asymmetric_noise_on_digits():
    matrix = Asymmetric(rate=0.3).corrupt(data_of(range(10), confusions=DIGITS)).truth
    assert matrix.fill_diagonal_(0).nonzero().tolist() == [[2, 7], [3, 8], [5, 6], [6, 5]]


def test_asymmetric_noise_stays_in_the_real_superclass():
    group = [4, 30, 55, 72, 95]
    others = [index for index in range(100) if index not in group]
    data = data_of(
        range(100), superclasses=[0 if i in group else 1 + others.index(i) // 5 for i in range(100)]
    )
    assert Asymmetric(rate=0.4).corrupt(data).truth[30, group].tolist() == close([0.1, 0.6, 0.1, 0.1, 0.1])
    cyclic = Asymmetric(rate=0.4, within="cyclic").corrupt(data).truth
    assert cyclic[group, [30, 55, 72, 95, 4]].tolist() == close([0.4] * 5)
    assert cyclic.diagonal().tolist() == close([0.6] * 100)


def test_a_map_of_ones_own_replaces_the_datas():
    data = data_of(["cat", "dog", "wild:fox"], confusions={1: 0})
    matrix = Asymmetric(rate=0.4, pairs=("cat:dog", "cat: wild:fox")).corrupt(data).truth
    assert matrix.numpy() == close([[0.6, 0.2, 0.2], [0, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "does not say.*--set asymmetric.pairs=cat:dog"),
        ({"asymmetric.pairs": "cat:dog,dogs:cat"}, "'dogs', which is no class. Did you mean 'dog'"),
        ({"asymmetric.pairs": "cat,dog"}, "FROM:TO"),
        ({"asymmetric.pairs": "cat:cat"}, "to itself"),
        ({"asymmetric.pairs": "cat:dog", "asymmetric.within": "cyclic"}, "applies to superclasses"),
    ],
)
def test_asymmetric_noise_refuses(settings, message):
    with pytest.raises(UsageError, match=message):
        nlcore.run(data=data_of(["cat", "dog"]), noise="asymmetric:0.3", backbone="linear", set=settings)


@pytest.mark.parametrize(("rate", "bound", "mean"), [(0.1, 1, 0.1288), (0.2, 1, 0.2055), (0.5, 0.6, 0.4712)])
def test_truncation_moves_the_mean_flip_rate(rate, bound, mean):
    rates = Instance(rate=rate, largest_rate=bound).flip_rates(400_000)
    assert rates.mean() == close(mean, 5e-4)
    assert 0 <= rates.min() <= rates.max() <= bound


def test_a_rate_above_its_bound_is_refused():
    with pytest.raises(UsageError, match=r"instance.rate must be <= largest_rate \(0.6\), not 0.7"):
        nlcore.run(data=data_of("ab"), noise="instance:0.7", set={"instance.largest_rate": 0.6})


def test_a_zero_input_spreads_its_flips_evenly():
    data = data_of("abcd", inputs=torch.zeros(4, 5))
    assert own_rows(Instance(rate=0.3, spread=0).corrupt(data), data)[1].tolist() == close(
        [0.1, 0.7, 0.1, 0.1]
    )


def test_raw_pixels_put_the_flips_on_one_class_and_scaling_only_softens_them():
    data = data_of(range(10), inputs=torch.randint(256, (200, 28, 28), dtype=torch.uint8))

    def shares(scale):
        torch.manual_seed(1)
        rows = own_rows(Instance(rate=0.4, scale=scale).corrupt(data), data)
        flips = rows.scatter(1, data.train.labels[:, None], 0)
        return (flips / flips.sum(1, keepdim=True)).max(1)

    raw, scaled = shares(1), shares(1 / 255)
    assert raw.values.mean() > 0.99 > scaled.values.mean()
    assert raw.indices.equal(scaled.indices)


@pytest.mark.parametrize("shared", [False, True])
def test_a_shared_map_gives_every_class_the_same_odds(shared):
    truth = Instance(rate=0.4, shared_map=shared).corrupt(data_of("abcd")).truth
    first, second = (truth(torch.arange(50), torch.full((50,), clean)) for clean in (0, 1))
    assert first[:, 0].equal(second[:, 1])  # no row gives the clean label away
    assert torch.allclose(first[:, 2] / first[:, 3], second[:, 2] / second[:, 3], rtol=1e-3) == shared


@pytest.mark.parametrize("model", [Symmetric, PairFlip, Asymmetric, Instance])
@pytest.mark.parametrize(("classes", "rate"), [(2, 0.0), (3, 0.45), (7, 0.3)])
def test_labels_follow_the_rows_of_t(model, classes, rate):
    data = attrs.evolve(data_of(range(classes), 20_000), superclasses=[k % 2 for k in range(classes)])
    noise = model(rate=rate).corrupt(data)
    rows, clean = own_rows(noise, data), data.train.labels
    assert rows.min() >= 0
    assert (rows.sum(1) - 1).abs().max() < 1e-5
    gaps = torch.zeros(classes, classes).index_add(0, clean, torch.eye(classes)[noise.labels] - rows)
    assert (gaps / clean.bincount()[:, None]).abs().max() < 0.03
    assert (noise.labels != clean).float().mean() == close(noise.rate, 0.015)


def test_margin_noise_flips_samples_near_a_boundary_to_the_class_beyond_it():
    torch.manual_seed(0)
    places = torch.linspace(0, 3, 3001)[:-1]
    noise = Margin(rate=0.2, softness=0.1).corrupt(Data(Samples(places[:, None], places.long()), "abc"))
    flipped = noise.labels != places.long()
    assert (noise.rate, float(flipped.float().mean())) == pytest.approx((0.2, 0.2), abs=0.01)
    # A fifth of the line lies within 0.15 of its two boundaries.
    nearest = places.round().clamp(1, 2)
    assert (places - nearest).abs()[flipped].max() < 0.35
    assert ((noise.labels + places.long()) == 2 * nearest - 1)[flipped].all()
