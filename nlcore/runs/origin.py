"""What a run began with, and whether a resumed job still has it."""

from nlcore.api import UsageError
from nlcore.engine import Job
from nlcore.store import CONFIG, Checkpoint, Origin, capture, versions, weights_checksum

# What a run that moves to another machine may need changed in its config.toml.
_MAY_CHANGE = (
    "run.data",
    "run.labels",
    "data.workers",
    "train.precision",
    "train.compile",
    "train.deterministic",
    "train.trackers",
)


def origin_of(job: Job) -> Origin:
    """Call it before the job trains or takes a checkpoint's weights."""
    splits, backbone, pretrained = job.prepared.original, job.config.chosen["backbone"], job.prepared.frozen
    if pretrained is None and backbone.options().get("pretrained"):
        pretrained = job.learners[0].network
    return Origin(
        reviews=splits.reviews_checksum(),
        scoring=splits.scoring_checksum(),
        weights=None if pretrained is None else weights_checksum(pretrained.backbone),
        backbone_state=capture({"backbone": backbone.plugin}).values,
        versions=versions(),
    )


def require_same_job(job: Job, checkpoint: Checkpoint, fingerprint: int, now: Origin) -> None:
    began = checkpoint.origin or now  # format 1 may have none
    if checkpoint.fingerprint != fingerprint:
        raise _changed(f"The data ({job.config.label('data')}) or its labels")
    if began.reviews != now.reviews:
        raise _changed("The reviews in the --labels file")
    if began.scoring != now.scoring:
        raise _changed(f"The test samples or the clean labels of the data ({job.config.label('data')})")
    tables = job.config.tables()
    for section, before in checkpoint.config.items():
        for name, value in before.items() if isinstance(before, dict) else ():
            movable = f"{section}.{name}" in _MAY_CHANGE or name == "data_dir"
            if not movable and tables.get(section, {}).get(name, value) != value:
                raise UsageError(
                    f"{section}.{name} was {value} when this run began, and has been changed in {CONFIG}. "
                    "Put it back, or start a new run."
                )
    if began.weights != now.weights:
        revision = f", which were of the revision {began.revision}," if began.revision else ""
        raise _changed(f"The pretrained weights of {job.config.label('backbone')}{revision}")


def _changed(what: str) -> UsageError:
    return UsageError(f"{what} have changed since this run began. Put the original back, or start a new run.")
