"""Names and paths to samples."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 1


@hookimpl
def nl_data_sources() -> list[Registration]:
    return [
        Registration("digits", "1,797 handwritten digits of 8 x 8; no download", f"{__name__}.digits:Digits"),
        Registration("mnist", "70,000 handwritten digits of 28 x 28", f"{__name__}.mnist:Mnist"),
        Registration("fashion-mnist", "70,000 garments of 28 x 28", f"{__name__}.mnist:FashionMnist"),
        Registration("svhn", "99,289 house-number digits of 32 x 32", f"{__name__}.svhn:Svhn"),
        Registration("cifar10", "60,000 photos of 32 x 32 in 10 classes", f"{__name__}.cifar:Cifar10"),
        Registration("cifar100", "60,000 photos of 32 x 32 in 100 classes", f"{__name__}.cifar:Cifar100"),
        Registration(
            "clothing1m", "A million shop photos, from your own copy", f"{__name__}.clothing1m:Clothing1M"
        ),
        Registration(
            "animal10n", "55,000 look-alike animals, from your own copy", f"{__name__}.animal10n:Animal10N"
        ),
        Registration(
            "food101n", "310,000 dishes from the web, from your own copy", f"{__name__}.food101n:Food101N"
        ),
        Registration(
            "mini-webvision",
            "50 classes of web photos, from your own copy",
            f"{__name__}.webvision:MiniWebVision",
        ),
        Registration(
            "problem",
            "A problem of the robustness benches, as problem:NAME",
            "nl_plugins.problems.catalogue:Problem",
        ),
        Registration(
            "folder",
            "Your own folder of class folders: give the path",
            f"{__name__}.folder:Folder",
            open_ended=True,
        ),
        Registration(
            "csv",
            "Your own CSV, JSON Lines or .xlsx table: give the path",
            f"{__name__}.csv_table:Csv",
            open_ended=True,
        ),
        Registration(
            "hf-dataset",
            "A Hugging Face dataset: its folder, or hf-dataset:OWNER/NAME",
            f"{__name__}.hf_dataset:HfDataset",
            open_ended=True,
        ),
        Registration(
            "label-studio",
            "Label Studio's JSON export: give the path",
            f"{__name__}.label_studio:LabelStudio",
            open_ended=True,
        ),
        Registration("npz", "Your own arrays: give the path", f"{__name__}.npz:Npz", open_ended=True),
        Registration(
            "npy", "Your own arrays, left on disk: give the path", f"{__name__}.npy:Npy", open_ended=True
        ),
        Registration(
            "parquet",
            "Your own Parquet file or folder of shards: give the path",
            f"{__name__}.parquet:Parquet",
            open_ended=True,
        ),
    ]


@hookimpl
def nl_defaults() -> dict[str, str]:
    return {"data": "digits", "data for frames": "csv", "data for Hugging Face datasets": "hf-dataset"}
