"""Text, on a tiny model with random weights."""

import json
import os
import shutil

import pandas as pd
import pytest
import torch
import transformers
from tokenizers import Tokenizer

import nlcore
from nl_plugins.backbones.hf import HuggingFace
from nl_plugins.backbones.hf_text import pooled, prompt_in
from nlcore import Samples, UsageError
from support import WORDS, close, job_for, tiny_text_model

TEXTS = [f"this is a {WORDS[1 + row % 2]} film {row}" for row in range(40)]
LABELS = [["yes", "no"][row % 2] for row in range(40)]


@pytest.fixture
def model(tmp_path):
    return tiny_text_model(tmp_path / "model")


def features(name, texts, **options):
    samples, backbone = Samples(texts, [0] * len(texts)), HuggingFace(model=str(name), **options)
    module = backbone.build(backbone.input_spec(samples.shape).shape).eval()
    backbone.load_weights(module)
    return module(samples.inputs).detach()


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("cls", 1),
        ("lasttoken", 4),
        ("max", 4),
        ("mean", 2.5),
        ("mean_sqrt_len_tokens", 5 / 2**0.5),
        ("weightedmean", 3),
    ],
)
def test_padding_has_no_part_in_any_pooling(mode, expected):
    assert pooled(
        mode, torch.tensor([[[1.0], [4.0], [9.0]]]), torch.tensor([[True, True, False]])
    ).item() == close(expected)


def test_it_pools_and_cuts_as_the_model_s_files_say(model):
    own = transformers.BertModel.from_pretrained(model).eval()
    states = own(torch.tensor([[1, 3]])).last_hidden_state[0].detach()
    torch.testing.assert_close(features(model, ["good film", "this is a bad film"])[0], states.mean(0))
    modules = [
        {"type": f"sentence_transformers.models.{name}", "path": name} for name in ("Pooling", "Normalize")
    ]
    (model / "Pooling").mkdir()
    for name, content in {
        "modules.json": modules,
        "Pooling/config.json": {"pooling_mode_cls_token": True},
        "sentence_bert_config.json": {"max_seq_length": 2, "do_lower_case": True},
    }.items():
        (model / name).write_text(json.dumps(content))
    torch.testing.assert_close(features(model, ["GOOD film is a", ""])[0], states[0] / states[0].norm())


def test_t5_s_encoder_alone_is_a_text_model(model):
    config = transformers.T5Config(
        vocab_size=len(WORDS), d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=1
    )
    own = transformers.T5EncoderModel(config).eval()
    own.save_pretrained(model)
    expected = own(torch.tensor([[1, 3]])).last_hidden_state.mean(1)
    torch.testing.assert_close(features(model, ["good film"]), expected)


@pytest.mark.parametrize(("kind", "tokens"), [("roberta", 8), ("mpnet", 8), ("bert", 10), ("xlnet", 512)])
def test_a_long_text_is_cut_to_the_positions_that_the_model_has(kind, tokens, model):
    sizes = {
        "hidden_size": 8,
        "num_attention_heads": 1,
        "intermediate_size": 8,
        "max_position_embeddings": 10,
    }
    if kind == "xlnet":
        sizes = {"d_model": 8, "n_head": 1, "d_inner": 8}
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(WORDS), num_hidden_layers=1, **sizes)
    own = transformers.AutoModel.from_config(config).eval()
    own.save_pretrained(model)
    expected = own(torch.full((1, tokens), WORDS.index("a"))).last_hidden_state.mean(1)
    torch.testing.assert_close(features(model, ["a " * 600]), expected)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, ""),
        ({"prompts": {"query": "q: ", "other": "o: "}, "default_prompt_name": "other"}, "o: "),
        ({"prompts": {"query": "q: ", "document": "d: ", "Classification": "c: "}}, "c: "),
        ({"prompts": {"query": "q: ", "passage": "p: "}, "default_prompt_name": None}, "q: "),
        ({"prompts": {"query": "Find a passage for: ", "document": ""}}, ""),
    ],
)
def test_the_prompt_is_the_one_that_suits_classification(config, expected):
    assert prompt_in(config) == expected


@pytest.mark.parametrize("include_prompt", [True, False])
def test_a_prompt_comes_before_each_text_and_is_pooled_as_the_files_say(include_prompt, model):
    (model / "Pooling").mkdir()
    for name, content in {
        "modules.json": [{"type": "sentence_transformers.models.Pooling", "path": "Pooling"}],
        "Pooling/config.json": {"pooling_mode_mean_tokens": True, "include_prompt": include_prompt},
        "config_sentence_transformers.json": {"prompts": {"own": "this is "}, "default_prompt_name": "own"},
    }.items():
        (model / name).write_text(json.dumps(content))
    own = transformers.BertModel.from_pretrained(model).eval()
    prompted, bare = (own(torch.tensor([ids])).last_hidden_state[0] for ids in ([4, 5, 1, 3], [1, 3]))
    expected = prompted.mean(0) if include_prompt else prompted[2:].mean(0)
    torch.testing.assert_close(features(model, ["good film", "a bad bad film"])[0], expected)
    torch.testing.assert_close(features(model, ["good film"], prompt="")[0], bare.mean(0))
    assert features(model, ["", "a"]).isfinite().all()


def test_a_given_prompt_is_stored_and_is_in_the_exported_tokeniser(model, tmp_path):
    frame, flags = pd.DataFrame({"text": TEXTS, "label": LABELS}), {"utilizer": "ce", "epochs": 1}
    nlcore.run(data=frame, backbone=f"hf:{model}", set={"hf.prompt": "bad"}, out=tmp_path / "r", **flags)
    encoder = nlcore.load(tmp_path / "r").model.networks[0].backbone
    exported = Tokenizer.from_str(encoder.tokens.as_json())
    assert exported.encode(" good film").ids == [2, 1, 3]


@pytest.mark.parametrize(
    "flags", [{"freeze": True}, {"utilizer": "ce", "lr": 0.02, "epochs": 25}], ids=["frozen", "tuned"]
)
def test_a_run_opens_without_the_model_s_files_and_says_how_many_texts_were_cut(flags, model, tmp_path):
    frame = pd.DataFrame({"review": [TEXTS[0] + " a" * 10, *TEXTS[1:]], "label": LABELS})
    result = nlcore.run(data=frame, backbone=f"hf:{model}", out=tmp_path / "r", **{"epochs": 1} | flags)
    assert any(note.startswith("1 of 40 texts are cut short") for note in result.record["notes"])
    shutil.rmtree(model)
    (tmp_path / "new.txt").write_text("\n".join(TEXTS[1:3]))
    for new in (TEXTS[1:3], frame[1:3], tmp_path / "new.txt"):
        assert nlcore.predict(tmp_path / "r", new).labels == ("no", "yes")


def test_a_folder_of_texts_is_audited_and_its_page_holds_them_as_text(model, tmp_path):
    for row, (text, label) in enumerate(zip(TEXTS, ["no", *LABELS[1:]], strict=True)):
        (tmp_path / "in" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / label / f"{row}.txt").write_text(f"{text} </script>é", "utf-8-sig")
    found = nlcore.audit(tmp_path / "in", backbone=f"hf:{model}", out=tmp_path / "a")
    assert found.ids[found.ranking[0]] == "no/0.txt"
    assert (
        json.dumps(f"{TEXTS[0]} </script>é").replace("<", "\\u003c")
        in (tmp_path / "a/report.html").read_text()
    )


def test_methods_that_mix_inputs_take_text_or_say_why_not(model):
    flags = {"data": pd.DataFrame({"text": TEXTS, "label": LABELS}), "backbone": f"hf:{model}", "epochs": 2}
    assert nlcore.run(**flags, strategy="auto", utilizer="ce").classes == ("no", "yes")
    with pytest.raises(UsageError, match="--freeze"):
        nlcore.run(**flags, strategy="dividemix")


def test_a_backbone_for_numbers_refuses_text():
    with pytest.raises(UsageError, match="takes no text"):
        job_for(data=pd.DataFrame({"text": TEXTS, "label": LABELS}), backbone="mlp")


@pytest.mark.skipif(not os.environ.get("NL_TEST_HUB"), reason="needs the model hub: set NL_TEST_HUB=1")
def test_the_default_encoder_knows_meanings():
    texts = ["The cat sleeps on the sofa.", "A kitten naps on the couch.", "Interest rates rose again."]
    first, second, third = features("sentence-transformers/all-MiniLM-L6-v2", texts)
    assert float(first.norm()) == pytest.approx(1)
    assert first @ second > 0.5 > 0.2 > first @ third
