"""A transformers model's files, from a folder or from one commit on the Hub. What is cached is not asked for."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nlcore import UsageError


@contextmanager
def quiet() -> Iterator[Any]:
    """transformers, which is slow to import, without its reports on the heads that go unused here."""
    import transformers

    log = transformers.utils.logging
    level, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield transformers
    finally:
        log.set_verbosity(level)
        if bars:
            log.enable_progress_bar()


@contextmanager
def fetching(model: str) -> Iterator[Any]:
    """Gives transformers, and turns a failure to get the model into a message."""
    with quiet() as transformers:
        try:
            yield transformers
        except UsageError:
            raise
        except Exception as error:  # the hub client, its HTTP library and transformers each raise their own
            raise refusal_if_gated(model, error) or UsageError(
                f"Cannot get the model {model} ({_reason(error)}). Check its name and the connection to "
                "huggingface.co, or give a folder with its files: --backbone hf:FOLDER."
            ) from error


def refusal_if_gated(repository: str, error: BaseException) -> UsageError | None:
    from huggingface_hub.errors import GatedRepoError

    if not any(isinstance(cause, GatedRepoError) for cause in _causes(error)):
        return None
    return UsageError(
        f"{repository} is a gated model. Accept its terms at https://huggingface.co/{repository}, and set "
        "HF_TOKEN to an access token of the same account."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


class NotCachedError(UsageError):
    """The cache lacks a file, and the Hub cannot be asked whether the model has it."""


class ModelFiles:
    """Use it inside `fetching`. A `revision` that cannot be had gives way to the main branch."""

    def __init__(self, model: str, revision: str | None) -> None:
        self._model, self._folder = model, Path(model)
        self._downloading = False
        self.revision: str | None = None
        if self._folder.is_dir():
            return
        try:
            self._folder = self._snapshot(revision)
        except OSError:
            if revision is None:
                raise
            self._folder = self._snapshot(None)
        self.revision = self._folder.name

    def _snapshot(self, revision: str | None) -> Path:
        from transformers.utils.hub import cached_file

        with suppress(OSError):
            if config := cached_file(self._model, "config.json", revision=revision, local_files_only=True):
                return Path(config).parent
        self._downloading = True
        if not (config := cached_file(self._model, "config.json", revision=revision)):
            raise OSError("it has no config.json")
        return Path(config).parent

    def json(self, name: str) -> Any:
        """Empty if the model has no such file."""
        return json.loads((self._folder / name).read_bytes()) if self.has(name) else {}

    def has(self, name: str) -> bool:
        """Downloads the file if need be. One that is merely not cached never counts as absent."""
        from huggingface_hub import hf_hub_download

        if (self._folder / name).is_file():
            return True
        if self.revision is None or self._known_to_lack(name):
            return False
        try:
            hf_hub_download(self._model, name, **self._in_the_cache())
        except Exception as error:
            if _says_no_such_file(error):
                self._remember_absence(name)
                return False
            raise refusal_if_gated(self._model, error) or NotCachedError(
                f"Only a part of {self._model} is cached, and huggingface.co cannot be asked for its {name} "
                f"({type(error).__name__}). Run once with a connection and without HF_HUB_OFFLINE. If you know that "
                f"the cache holds all that the model has, use --backbone hf:{self._folder}"
            ) from error
        self._downloading = True
        return True

    def _in_the_cache(self) -> dict[str, Any]:
        return {"revision": self.revision, "cache_dir": self._folder.parents[2]}

    def _absence_marker(self, name: str) -> Path:
        return self._folder.parents[1] / ".nl_absent" / self._folder.name / name

    def _remember_absence(self, name: str) -> None:
        """The hub client does so only from headers that mirrors leave out."""
        with suppress(OSError):  # the cache may be read-only
            marker = self._absence_marker(name)
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()

    def _known_to_lack(self, name: str) -> bool:
        import huggingface_hub as hub

        if self._absence_marker(name).exists():
            return True
        if hub.try_to_load_from_cache(self._model, name, **self._in_the_cache()) is not None:
            return True
        if not hasattr(hub, "get_cached_repo_tree"):  # newer clients list the files of a whole download
            return False
        try:
            listed = hub.get_cached_repo_tree(self._model, **self._in_the_cache())
        except hub.errors.CachedRepoTreeNotFoundError:
            return False
        return name not in {file.path for file in listed}

    def load(self, kind: Any, **keywords: Any) -> Any:
        """`kind.from_pretrained`, which asks the Hub only while the cache is being filled."""
        keywords["trust_remote_code"] = False
        if self.revision is None:
            return kind.from_pretrained(self._model, **keywords)
        if not self._downloading:
            with suppress(Exception):  # each loader fails in its own way on a file that is not cached
                return kind.from_pretrained(str(self._folder), **keywords)
        return kind.from_pretrained(self._model, **self._in_the_cache(), **keywords)

    def tokeniser(self) -> Any:
        """transformers would quietly put defaults in the place of files that are not cached."""
        from transformers import AutoTokenizer

        self.has("tokenizer_config.json")
        if not self.has("tokenizer.json"):
            for name in self.load(AutoTokenizer).vocab_files_names.values():
                self.has(name)
        return self.load(AutoTokenizer)


def _says_no_such_file(error: Exception) -> bool:
    from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

    return any(
        getattr(getattr(cause, "response", None), "status_code", None) == 404
        and not isinstance(cause, RepositoryNotFoundError | RevisionNotFoundError)
        for cause in _causes(error)
    )
