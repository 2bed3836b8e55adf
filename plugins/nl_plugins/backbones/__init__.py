"""Inputs to features."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 1
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@hookimpl
def nl_backbones() -> list[Registration]:
    return [
        Registration(
            "fast-cnn", "A small network that trains quickly on tiny pictures", f"{__name__}.fast_cnn:FastCnn"
        ),
        Registration(
            "hf", "A transformers vision or text model, as hf:ORG/MODEL", f"{__name__}.hf:HuggingFace"
        ),
        Registration("linear", "No hidden layer", f"{__name__}.linear:Linear"),
        Registration("mlp", "One hidden layer", f"{__name__}.mlp:Mlp"),
        Registration(
            "preact-resnet18",
            "The field's usual network for CIFAR",
            f"{__name__}.preact_resnet:PreActResNet18",
        ),
        Registration(
            "small-cnn", "Six convolutions; a quick, fixed yardstick", f"{__name__}.small_cnn:SmallCnn"
        ),
        Registration(
            "timm",
            "Any timm model by its own name, such as resnet34",
            f"{__name__}.timm_model:Timm",
            open_ended=True,
        ),
    ]


@hookimpl
def nl_defaults() -> dict[str, str]:
    return {
        "backbone for features": "mlp",
        "backbone for tiny images": "small-cnn",
        "backbone of auto for tiny images": "fast-cnn",
        "backbone for images": "resnet18",
        "backbone for photographs": "hf:facebook/dinov2-small",
        "backbone for text": f"hf:{SENTENCE_ENCODER}",
        "backbone for other languages": f"hf:{MULTILINGUAL_ENCODER}",
        "setting for a head's width": "mlp.width",
    }
