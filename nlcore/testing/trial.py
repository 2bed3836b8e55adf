"""One plugin under the contract, with the costly things that its checks share."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from nlcore.api import Data, discover
from nlcore.config import Layer, Request, Setting, build, build_plugin
from nlcore.testing import planted
from nlcore.testing.subject import Subject

T = TypeVar("T")


class Trial:
    def __init__(self, subject: Subject, *, images: bool = False) -> None:
        self.subject, self._images = subject, images
        self._shared: dict[object, Any] = {}

    @cached_property
    def on_images(self) -> "Trial":
        return Trial(self.subject, images=True)

    @cached_property
    def folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="nl-contract-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    @cached_property
    def options(self) -> dict[str, object]:
        """The caller's options, over the plugin's own example unless they replace a part of it."""
        given, folder = dict(self.subject.options), self.folder / "example"
        folder.mkdir(exist_ok=True)
        example = dict(self.subject.load().example_options(folder, planted.blobs(planted.MANY)))
        return given if given.keys() & example.keys() else example | given

    def plugin(self) -> Any:
        """A new instance, as a user would hand it to `nlcore.run`."""
        return build(self.subject.load(), self.subject.name, self.options)

    def declared(self) -> Any:
        """A new instance with its parts built, since what it declares may depend on them."""
        plugin = self.plugin()
        interface = next(cls for cls in reversed(type(plugin).__mro__) if "kind" in vars(cls))
        return build_plugin(Request(), interface, Setting(plugin, Layer.FLAG), {}).plugin

    def shared(self, make: Callable[["Trial"], T]) -> T:
        if make not in self._shared:
            self._shared[make] = make(self)
        value: T = self._shared[make]
        return value

    def method_run(self, data: Data, **arguments: Any) -> dict[str, Any]:
        """The arguments of a run on blobs, with whatever other parts this method needs."""
        kind, parts = self.subject.kind, dict[str, object]()
        if kind == "estimator":
            parts["utilizer"] = discover().default("utilizer for an estimator")
        elif kind == "utilizer" and self.declared().reads != "nothing":
            parts["estimator"] = planted.Planted()
        starts_frozen = getattr(self.subject.load(), "starts_frozen", False)
        parts |= {
            "data": planted.as_stripes(data) if self._images else data,
            "backbone": planted.Pretrained() if starts_frozen else planted.Hidden(),
            kind: self.plugin(),
        }
        return parts | arguments

    def short_run(self, data: Data | None = None, **arguments: Any) -> dict[str, Any]:
        # Adam would hide a gradient of the wrong scale, and keeping the best epoch would hide the later ones.
        settings = {"train.algorithm": "sgd", "validation.fraction": 0.1, "validation.keep": "last"}
        return self.method_run(
            data or planted.blobs(planted.FEW), epochs=4, batch_size=32, lr=0.03, set=settings, **arguments
        )

    def long_run(self, data: Data | None = None, **arguments: Any) -> dict[str, Any]:
        return self.method_run(
            data or planted.blobs(planted.MANY), epochs=12, batch_size=128, lr=0.02, **arguments
        )
