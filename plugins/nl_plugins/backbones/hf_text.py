"""A transformers model as a sentence encoder, tokenised and pooled as its own files say."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from tokenizers import Tokenizer, normalizers
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from nl_plugins.backbones.hf_model import TransformersModule
from nlcore import InputKind

_TOKENS_A_PASS, _USUAL_TOKENS, _PROBED_TOKENS = 2048, 512, 64
_POOLINGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
"""By their older names in the files, in the order in which they are joined."""


def text_settings(model: Any, tokeniser: Any, read: Callable[[str], Any], prompt: str) -> dict[str, Any]:
    """`read` gives a JSON file of the model's, or {}. Without sentence-transformers' files, tokens are averaged."""
    modules = {module["type"].rpartition(".")[2]: module["path"] for module in read("modules.json")}
    own = read("sentence_bert_config.json") if modules else {}
    pooling = read(f"{modules['Pooling']}/config.json") if "Pooling" in modules else {}
    modes = pooling.get("pooling_mode") or [
        new for old, new in _POOLINGS.items() if pooling.get(f"pooling_mode_{old}")
    ]
    settings = {
        "tokeniser": tokeniser.backend_tokenizer.to_str(),
        "tokens": min(own.get("max_seq_length") or tokeniser.model_max_length, _positions(model)),
        "lower": bool(own.get("do_lower_case")),
        "pooling": [modes] if isinstance(modes, str) else modes or ["mean"],
        "normalise": "Normalize" in modules,
    }
    if prompt:
        settings |= {"prompt": prompt, "pools_prompt": pooling.get("include_prompt", True)}
    return settings


def _positions(model: Any) -> int:
    """How many tokens the model has room for."""
    positions: int = getattr(model.config, "max_position_embeddings", None) or 0
    if positions <= 0:  # XLNet and T5 have no limit
        return _USUAL_TOKENS
    # RoBERTa and its kin number the positions from their padding token on.
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding: int | None = getattr(table, "padding_idx", None)
    return positions if padding is None else positions - padding - 1


def prompt_in(config: Mapping[str, Any]) -> str:
    """From `config_sentence_transformers.json`: the default prompt, or else the one for classification.

    A model that prefixes both queries and documents, as e5 does, never saw a bare text, and gets the query's.
    """
    prompts: dict[str, str] = {name.lower(): text for name, text in (config.get("prompts") or {}).items()}
    if default := config.get("default_prompt_name"):
        return prompts[default.lower()]
    if "classification" in prompts:
        return prompts["classification"]
    return prompts.get("query", "") if prompts.get("document") or prompts.get("passage") else ""


def pooled(mode: str, states: Tensor, mask: Tensor, skipped: int = 0) -> Tensor:
    """`states` are (B, L, D), and `mask` is (B, L): true for the tokens, which come first.

    The first `skipped` tokens, a prompt's, have no part in a mean or a maximum, unless the text has no others.
    """
    weights, lengths = mask.unsqueeze(2).to(states.dtype), mask.sum(1)
    if mode == "cls":
        return states[:, 0]
    if mode == "lasttoken":
        return states[torch.arange(states.shape[0]), lengths - 1]
    if skipped:
        mask = mask & (mask.cumsum(1) > (lengths - 1).clamp_max(skipped).unsqueeze(1))
    if mode == "max":
        return states.masked_fill(~mask.unsqueeze(2), -torch.inf).amax(1)
    weights = (weights.cumsum(1) if mode == "weightedmean" else weights) * mask.unsqueeze(2)
    return (states * weights).sum(1) / weights.sum(1) ** (0.5 if mode == "mean_sqrt_len_tokens" else 1)


class Tokens:
    skipped = 0  # as in pickles of earlier releases

    def __init__(self, settings: Mapping[str, Any], shape: tuple[int, ...]) -> None:
        self._kind, self._lower = InputKind.of(shape), settings["lower"]
        self._tokeniser = Tokenizer.from_str(settings["tokeniser"])
        self._tokeniser.no_padding()
        self._tokeniser.enable_truncation(settings["tokens"])
        self.skipped = 0
        """How many tokens at the start of each text are left out of the pooling."""
        if prompt := settings.get("prompt"):
            prompt = prompt.lower() if self._lower else prompt
            if not settings["pools_prompt"]:
                alone = self._tokeniser.encode(prompt.strip())
                self.skipped = len(alone.ids) - alone.special_tokens_mask[-1]
            # As a step of the tokeniser, the prompt is in the exported one too.
            steps = [normalizers.Prepend(prompt), *filter(None, [self._tokeniser.normalizer])]
            self._tokeniser.normalizer = normalizers.Sequence(steps)

    def as_json(self) -> str:
        """A tokeniser that also lowers and pads as the model needs."""
        own = Tokenizer.from_str(self._tokeniser.to_str())
        steps = [
            normalizers.Strip(),
            *[normalizers.Lowercase()] * self._lower,
            *filter(None, [own.normalizer]),
        ]
        own.normalizer = normalizers.Sequence(steps)
        own.enable_padding()
        return str(own.to_str())

    def __call__(self, stored: Tensor) -> Sequence[Any]:
        texts = [str(self._kind.shown(row)).strip() for row in stored.cpu()]
        return list(self._tokeniser.encode_batch([text.lower() if self._lower else text for text in texts]))


def vocabulary_shares(settings: Mapping[str, Any], texts: Iterable[str]) -> tuple[float, float]:
    """Of the texts' letters: the share in words that are one known token, and in words with an unknown one."""
    tokeniser = Tokenizer.from_str(settings["tokeniser"])
    tokeniser.no_padding()
    words = Counter(word for text in texts for word in re.findall(r"[^\W\d_]{2,}", text.lower()))
    letters = whole = unknown = 0
    encoded = tokeniser.encode_batch([f" {word}" for word in words], add_special_tokens=False)
    for (word, count), encoding in zip(words.items(), encoded, strict=True):
        is_unknown = any(
            str(tokeniser.id_to_token(each)).lower() in ("[unk]", "<unk>") for each in encoding.ids
        )
        letters += count * len(word)
        whole += count * len(word) * (len(encoding.ids) == 1 and not is_unknown)
        unknown += count * len(word) * is_unknown
    return (whole / letters, unknown / letters) if letters else (1, 0)


class TextEncoder(TransformersModule):
    """Texts of about one length go through the model together, so that little of its work is padding."""

    def __init__(self, model: Any, settings: Mapping[str, Any], shape: tuple[int, ...]) -> None:
        super().__init__()
        self.model, self.tokens = model, Tokens(settings, shape)
        self._pooling, self._normalise = settings["pooling"], settings["normalise"]
        # Cached features go by the module's tensors, and so must change with these settings too.
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).digest()
        self.register_buffer("settings", torch.tensor(list(digest), dtype=torch.uint8))

    def forward(self, stored: Tensor) -> Tensor:
        ids = [torch.tensor(each.ids or [0]) for each in self.tokens(stored)]
        order, parts, done = sorted(range(len(ids)), key=lambda row: -len(ids[row])), [], 0
        while done < len(order):
            rows = order[done : done + max(1, _TOKENS_A_PASS // len(ids[order[done]]))]
            padded = pad_sequence([ids[row] for row in rows], batch_first=True, padding_value=-1).to(
                stored.device
            )
            parts.append(self.encode(padded.clamp_min(0), padded >= 0))
            done += len(rows)
        return torch.cat(parts)[torch.tensor(order).argsort()]

    def padded(self, stored: Tensor) -> tuple[Tensor, Tensor]:
        """The ids and the mask that `encode` takes."""
        ids = [torch.tensor(each.ids or [0]) for each in self.tokens(stored)]
        padded = pad_sequence(ids, batch_first=True, padding_value=-1).to(stored.device)
        return padded.clamp_min(0), padded >= 0

    def encode(self, ids: Tensor, mask: Tensor) -> Tensor:
        encoder = self.model.get_encoder() if self.model.config.is_encoder_decoder else self.model
        states = encoder(input_ids=ids, attention_mask=mask.long()).last_hidden_state.float()
        features = torch.cat([pooled(mode, states, mask, self.tokens.skipped) for mode in self._pooling], 1)
        return normalize(features) if self._normalise else features

    def probe(self, shape: tuple[int, ...]) -> Tensor:
        count = min(_PROBED_TOKENS, _positions(self.model))
        ids = torch.arange(count).remainder(self.model.config.vocab_size).unsqueeze(0)
        return self.encode(ids, torch.ones_like(ids, dtype=torch.bool))
