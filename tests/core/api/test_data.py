import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nl_plugins.inputs.images import Images
from nlcore import Data, Samples, UsageError
from nlcore.engine.feed import shuffled_batches
from nlcore.engine.splits import corrupted, with_validation

quick = settings(derandomize=True, max_examples=30, deadline=None)


@pytest.mark.parametrize(
    ("inputs", "labels", "message"),
    [
        ([[0.0, 1.0], [2.0, np.nan]], [0, 1], "Feature 1 of row 1"),
        ([[-np.inf], [2.0]], [0, 1], "Feature 0 of row 0"),
        (np.zeros((3, 2)), [0, 1], "3 inputs but 2 labels"),
        (np.zeros((2, 2)), [0, -1], "Row 1 has the label -1"),
        (np.zeros((2, 2)), [0.5, 1], "one integer a sample"),
        (np.zeros((2, 8, 8)), [0, 1], "must be uint8"),
        (np.zeros((2, 3, 8, 8), np.uint8), [0, 1], "channels first"),
        (np.zeros((0, 2)), [], "empty"),
        (np.array([["a"], ["b"]]), [0, 1], "must be numbers"),
    ],
)
def test_unusable_samples_are_refused(inputs, labels, message):
    with pytest.raises(UsageError, match=message):
        Data(Samples(inputs, labels), "ab")


@quick
@given(st.integers(1, 300), st.integers(2, 64))
def test_an_epoch_holds_each_sample_once_in_batches_of_like_size(count, batch_size):
    batches = shuffled_batches(torch.arange(count), batch_size, torch.Generator().manual_seed(0))
    sizes = [len(batch) for batch in batches]
    assert torch.cat(batches).sort().values.tolist() == list(range(count))
    assert max(sizes) <= min(batch_size, min(sizes) + 1)


def test_columns_of_ids_become_blocks_of_a_batch():
    ids = torch.stack([torch.arange(5), torch.arange(5) + 100], 1)
    for batch in shuffled_batches(ids, 3, torch.Generator().manual_seed(0)):
        first, second = batch.chunk(2)
        assert second.equal(first + 100)


@quick
@given(st.lists(st.integers(1, 40), min_size=2, max_size=6), st.floats(0, 0.95), st.integers(0, 99))
def test_validation_is_apart_from_training_and_takes_no_whole_class(sizes, fraction, seed):
    labels = torch.repeat_interleave(torch.tensor(sizes))
    splits = with_validation(
        corrupted(Data(Samples(torch.zeros(len(labels), 1), labels), range(len(sizes))), None, seed),
        fraction,
        seed,
    )
    assert torch.cat([splits.train_rows, splits.validation_rows]).sort().values.tolist() == list(
        range(len(labels))
    )
    assert len(labels[splits.train_rows].unique()) == len(sizes)
    assert abs(len(splits.validation_rows) - fraction * len(labels)) <= len(sizes)


@pytest.mark.parametrize("channels", [1, 3])
def test_augmentation_gives_exactly_the_padded_crops_and_their_mirrors(channels):
    image = torch.arange(1, 4 * 5 * channels + 1, dtype=torch.uint8).view(4, 5, channels)
    padded = np.pad(image.numpy(), ((1, 1), (1, 1), (0, 0)))
    crops = [padded[top : top + 4, left : left + 5] for top in range(3) for left in range(3)]
    expected = {crop[:, ::step].tobytes() for crop in crops for step in (1, -1)}
    augmented = Images().batched(
        Images().augmented(
            image.expand(400, -1, -1, -1), {"shift": 1, "flip": True}, torch.Generator().manual_seed(0)
        )
    )
    seen = {(255 * x).round().byte().permute(1, 2, 0).contiguous().numpy().tobytes() for x in augmented}
    assert seen == expected
