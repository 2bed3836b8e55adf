"""Models from the Hub, for which a small server on this machine stands in."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import constants, hf_hub_download

import nlcore
from nl_plugins.backbones.hf import HuggingFace
from nlcore import Samples, UsageError
from support import interrupted, picture_folder, same_weights, tiny_text_model

NAME, FIRST, SECOND = "org/encoder", "1" * 40, "2" * 40
TEXTS = [f"this is a {word} film {row}" for row, word in enumerate(["good", "bad"] * 12)]


class Handler(BaseHTTPRequestHandler):
    """Serves the files of commits. Like a mirror, it answers a missing one with a bare 404."""

    def do_HEAD(self):
        hub = self.server
        hub.requests.append(self.path)
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        commit = hub.main if revision == "main" else revision
        status, headers, content = 404, {}, b""
        if hub.gated:
            status, headers = 401, {"X-Error-Code": "GatedRepo"}
        elif (file := hub.folder / commit / name).is_file():
            content = file.read_bytes()
            status, headers = 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(content).hexdigest()}
        self.send_response(status)
        for key, value in {**headers, "Content-Length": str(len(content))}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.folder, server.main, server.gated, server.requests = tmp_path / "hub", FIRST, False, []
    model = tiny_text_model(server.folder / FIRST)
    (model / "pool").mkdir()
    for name, content in {
        "modules.json": [{"type": "sentence_transformers.models.Pooling", "path": "pool"}],
        "pool/config.json": {"pooling_mode_cls_token": True},
    }.items():
        (model / name).write_text(json.dumps(content))
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    # These clients keep the address that they were made with.
    monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
    monkeypatch.setattr("transformers.utils.hub._hf_api", None)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def opened(name=NAME):
    backbone, samples = HuggingFace(model=name), Samples(TEXTS, [0] * len(TEXTS))
    backbone.load_weights(backbone.build(backbone.input_spec(samples.shape).shape))
    return backbone, list(backbone.notes_on(samples))


def test_a_cached_model_does_not_ask_the_hub(hub):
    first, _ = opened()
    assert (first.revision, first.text["pooling"]) == (FIRST, ["cls"])
    hub.requests.clear()
    assert opened()[0].text == first.text
    assert hub.requests == []


@pytest.mark.parametrize("lacking", ["modules.json", "pool/config.json", "tokenizer_config.json"])
def test_a_partly_filled_cache_is_refused_offline_and_completed_online(lacking, hub, tmp_path, monkeypatch):
    whole, _ = opened()
    (tmp_path / "hub-cache/models--org--encoder/snapshots" / FIRST / lacking).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(UsageError, match=f"Only a part of {NAME} is cached.* {lacking}"):
            opened()
    assert opened()[0].text == whole.text


def test_a_cache_that_was_never_asked_for_prompts_works_offline_and_says_so(hub, tmp_path, monkeypatch):
    opened()
    next((tmp_path / "hub-cache").rglob("config_sentence_transformers.json")).unlink()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert any("texts get no prompt" in note for note in opened()[1])


def test_a_gated_model_s_remedy_is_a_token(hub):
    hub.gated = True
    with pytest.raises(UsageError, match=f"Accept its terms at https://huggingface.co/{NAME}.*HF_TOKEN"):
        opened()


@pytest.mark.parametrize("library", ["transformers", "timm"])
def test_resume_takes_the_commit_that_the_run_began_with(library, hub, tmp_path):
    flags = {"utilizer": "ce", "epochs": 2, "freeze": True, "precision": "fp32"}
    if library == "timm":
        repository = timm.get_pretrained_cfg("test_resnet").hf_hub_id
        safetensors.torch.save_file(
            timm.create_model("test_resnet").state_dict(), hub.folder / FIRST / "model.safetensors"
        )
        flags |= {"data": picture_folder(tmp_path / "in"), "backbone": "test_resnet", "image_size": 32}
    else:
        repository = NAME
        pd.DataFrame({"text": TEXTS, "label": ["yes", "no"] * 12}).to_csv(tmp_path / "in.csv", index=False)
        flags |= {"data": tmp_path / "in.csv", "backbone": f"hf:{NAME}"}
    unbroken, run = nlcore.run(**flags), interrupted(1, **flags, out=tmp_path / "run")

    file = shutil.copytree(hub.folder / FIRST, hub.folder / SECOND) / "model.safetensors"
    changed = {name: torch.ones_like(tensor) for name, tensor in safetensors.torch.load_file(file).items()}
    safetensors.torch.save_file(changed, file, {"format": "pt"})
    hub.main = SECOND
    shutil.rmtree(tmp_path / "hub-cache")
    hf_hub_download(repository, "model.safetensors")

    (hub.folder / FIRST).rename(hub.folder / "withdrawn")
    with pytest.raises(UsageError, match=f"revision {FIRST}, have changed"):
        nlcore.resume(run)
    (hub.folder / "withdrawn").rename(hub.folder / FIRST)
    resumed = nlcore.resume(run)
    assert resumed.record["backbone_revision"] == FIRST
    assert same_weights(resumed, unbroken)
