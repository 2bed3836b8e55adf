"""A trained transformers model as a `save_pretrained` folder."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from nl_plugins.backbones.hf_files import ModelFiles, fetching
from nlcore import Network

HEAD = "head.safetensors"
_SENTENCE_FILES = ("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json")


def write_folder(
    network: Network, name: str, files: ModelFiles, reads_text: bool, has_processor: bool, out: Path
) -> None:
    """With the tokeniser or the image processor, and the files that say how tokens are pooled, as they came."""
    model: Any = network.backbone.get_submodule("model")
    with fetching(name) as transformers:
        model.save_pretrained(out)
        if reads_text:
            files.tokeniser().save_pretrained(out)
            pooling = [
                f"{each['path']}/config.json"
                for each in files.json("modules.json")
                if "Pooling" in each["type"]
            ]
            for file in (*_SENTENCE_FILES, *pooling) if pooling else ():
                if (path := out / file).resolve().is_relative_to(out.resolve()) and (
                    content := files.json(file)
                ):
                    path.parent.mkdir(exist_ok=True)
                    path.write_text(json.dumps(content, indent=2), encoding="utf-8")
        elif has_processor:
            files.load(transformers.AutoImageProcessor).save_pretrained(out)
    save_file(network.head.state_dict(), out / HEAD)
