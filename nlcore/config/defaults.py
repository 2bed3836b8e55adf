"""The settings of a run where the user says nothing. They follow from the data, never from its name."""

from nlcore.api import Data, Strategy, labelled_rows

_FEWEST_EPOCHS = 2


def default_settings(data: Data, frozen: bool, large_backbone: bool, strategy: Strategy) -> dict[str, object]:
    count, kind, shape = len(labelled_rows(data)), data.train.kind, () if frozen else data.train.shape
    # Fewer passes over more samples, though more steps in all.
    epochs = round(14 * (1 if frozen else kind.length(shape, large_backbone)) * (50_000 / count) ** 0.25)
    unsplit = count < 200 and data.validation_rows is None
    return {
        "train.batch_size": 128 if count >= 8000 else 64 if count >= 1000 else 32,
        "train.epochs": max(_FEWEST_EPOCHS, round(strategy.length(count, shape) * min(40, max(5, epochs)))),
        "train.weight_decay": 0.05,
        "validation.fraction": 0.0 if unsplit else round(min(0.1, 5000 / count), 4),
        **({} if frozen else kind.recipe(data.train, large_backbone)),
    }
