from types import SimpleNamespace

import attrs
import numpy as np
import pytest

import nlcore
from nl_plugins.estimators.fixed import Fixed
from nlcore import UsageError
from support import T0, blobs, close


def matrix_from(path, classes=("cat", "dog")):
    estimator = Fixed(path=path)
    estimator.context = SimpleNamespace(classes=classes)
    estimator.setup()
    return estimator.matrix.numpy()


@pytest.fixture
def csv(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "0.8,0.2\n0.3,0.7",
        "8.0e-01 2.0e-01\n  3.0e-01   7.0e-01\n",
        "80%\t20%\n30%\t70%\n",
        "0,8;0,2\n0,3;0,7\n",
        '"0,8","0,2"\n"0,3","0,7"\n',
        "\ufeffMy matrix;;\r\n\r\n;cat;dog\r\ncat;0,8;0,2\r\n;;\r\ndog;0,3;0,7\r\n",
        ",,,\n,T,cat,dog,\n,cat, 0.8, 0.2,\n,dog, 0.3, 0.7,\n",
        "clean\\noisy,DOG,Cat\ncat,0.2,0.8\ndog,0.7,0.3\n",
        "dog,cat\n0.7,0.3\n0.2,0.8\n",
        "dog,0.7,0.3\ncat,0.2,0.8\n",
        '"cat" "dog"\n"cat" 0.8 0.2\n"dog" 0.3 0.7\n',
    ],
)
def test_a_csv_as_people_write_it(csv, text):
    assert matrix_from(csv(text)) == close(T0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",1,0\n1,0.7,0.3\n0,0.2,0.8", T0),
        ("1,0\n0.7,0.3\n0.2,0.8", T0),
        ("1,0.7,0.3\n0,0.2,0.8", T0),
        ("1,0\n0.3,0.7", [[1, 0], [0.3, 0.7]]),
        ("0,1\n1,0", [[0, 1], [1, 0]]),
    ],
)
def test_numbers_as_class_names_are_told_from_entries(csv, text, expected):
    assert matrix_from(csv(text), ("0", "1")) == close(expected)


@pytest.mark.parametrize("seed", range(5))
def test_two_decimals_are_enough(csv, seed):
    exact = np.random.default_rng(seed).dirichlet(np.ones(2 + 2 * seed), 2 + 2 * seed)
    text = "\n".join(",".join(f"{entry:.2f}" for entry in row) for row in exact)
    matrix = matrix_from(csv(text), tuple("abcdefghij"[: len(exact)]))
    assert matrix == close(exact, 0.02)
    assert matrix.sum(1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.8,0.3\n0.2,0.7", "sums to (1.1|0.9). Its columns do, so transpose it"),
        ("0.8,0.205\n0.2,0.795", "transpose it"),
        ("80,20\n3,7", "'cat' sums to 100.*divide each row"),
        ("1.2,-0.2\n0.3,0.7", "-0.2 in the row of 'cat' and the column of 'dog'"),
        ("0.8,0.2\nnan,0.7", "Line 2 .* 'nan' in place of a number"),
        ("1,0,0\n0,1,0\n0,0,1", "is 3 x 3, but the data has 2 classes"),
        ("0.8,0.1,0.1\n0.3,0.6,0.1", "is 2 x 3"),
        ("0.8,0.2\n0.3", "Line 1 .* has 2 cells, but line 2 has 1"),
        ("0.8,0.2\n\n0.3,n/a", "Line 3 .* has 'n/a'"),
        ("cat,dogs\n0.8,0.2\n0.3,0.7", "'dogs', which the data lacks. Did you mean 'dog'"),
        ("cat,cat\n0.8,0.2\n0.3,0.7", "'cat' twice"),
        ("cat,dog\n", "holds no matrix"),
        ("", "holds no matrix"),
    ],
)
def test_mistakes_are_named(csv, text, message):
    with pytest.raises(UsageError, match=message):
        matrix_from(csv(text))


def test_an_npy(tmp_path):
    path = tmp_path / "t.npy"
    np.save(path, T0.numpy())
    assert matrix_from(path) == close(T0)
    for array, message in [(np.ones(2), "is 2, but"), (np.eye(2, dtype=object), "Cannot read")]:
        np.save(path, array)
        with pytest.raises(UsageError, match=message):
            matrix_from(path)


def test_missing_and_unreadable_files(tmp_path, csv):
    for path, message in [
        (None, "fixed:FILE"),
        (tmp_path / "t.npy", "no file"),
        (csv("1,0", "utf-16"), "UTF-8"),
    ]:
        with pytest.raises(UsageError, match=message):
            matrix_from(path)


def test_a_runs_own_transition_csv_is_matched_by_name(tmp_path):
    classes = ("=1+1", 'a;b, "c"', "'quoted", "-1", "007")
    matrix = np.random.default_rng(0).dirichlet(np.ones(5), 5)
    np.save(tmp_path / "t.npy", matrix)
    data = attrs.evolve(blobs(50, 5), classes=classes)
    nlcore.run(
        data=data, estimator=f"fixed:{tmp_path / 't.npy'}", backbone="linear", epochs=1, out=tmp_path / "run"
    )
    assert matrix_from(tmp_path / "run/transition.csv", classes[::-1]) == close(matrix[::-1, ::-1].copy())
