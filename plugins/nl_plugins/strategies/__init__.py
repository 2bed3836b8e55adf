"""Which networks train on which samples."""

from nlcore import Registration, hookimpl

NL_API_VERSION = 1


@hookimpl
def nl_strategies() -> list[Registration]:
    return [
        Registration("auto", "The default: the method that suits the inputs", f"{__name__}.auto:Auto"),
        Registration(
            "model-selection",
            "Held-out labels choose among a few models",
            f"{__name__}.model_selection:ModelSelection",
        ),
        Registration(
            "online-em",
            "Trains towards the posterior of its own running mean",
            f"{__name__}.online_em:OnlineEm",
        ),
        Registration(
            "fine-tune",
            "Tunes a pretrained network from the frozen model's answer",
            f"{__name__}.fine_tune:FineTune",
        ),
        Registration(
            "recount", "Trains towards the posterior that a counted T gives", f"{__name__}.recount:Recount"
        ),
        Registration("standard", "One network on every sample", f"{__name__}.standard:Standard"),
        Registration(
            "co-teaching",
            "Two networks train on each other's small losses",
            f"{__name__}.co_teaching:CoTeaching",
        ),
        Registration(
            "mentornet", "One network trains on its own small losses", f"{__name__}.mentornet:MentorNet"
        ),
        Registration(
            "decoupling", "Two networks train where they disagree", f"{__name__}.decoupling:Decoupling"
        ),
        Registration(
            "co-teaching-plus",
            "Co-teaching where the two networks disagree",
            f"{__name__}.co_teaching_plus:CoTeachingPlus",
        ),
        Registration(
            "jocor", "Two networks select on one loss that rewards agreement", f"{__name__}.jocor:Jocor"
        ),
        Registration("s2e", "Co-teaching with a searched forget rate", f"{__name__}.s2e:S2e"),
        Registration(
            "joint-opt",
            "Learns soft labels, then trains anew on them",
            f"{__name__}.joint_opt:JointOpt",
            aliases=("joint",),
        ),
        Registration("cal", "A peer loss with a covariance correction", f"{__name__}.cal:Cal"),
        Registration(
            "dividemix", "Two networks treat suspect samples as unlabelled", f"{__name__}.dividemix:DivideMix"
        ),
        Registration(
            "unicon", "DivideMix with equal classes and a contrastive loss", f"{__name__}.unicon:Unicon"
        ),
        Registration(
            "promix", "Two networks train on a reliable set that grows", f"{__name__}.promix:ProMix"
        ),
        Registration("disc", "Two views, and a threshold for each sample", f"{__name__}.disc:Disc"),
        Registration("sop-plus", "sop with consistency between two views", f"{__name__}.sop_plus:SopPlus"),
        Registration(
            "elr-plus", "elr with two networks, weight averages and mixup", f"{__name__}.elr_plus:ElrPlus"
        ),
    ]


@hookimpl
def nl_defaults() -> dict[str, str]:
    return {
        "strategy": "auto",
        "strategy of auto": "model-selection",
        "strategy of auto from scratch": "online-em",
        "strategy of auto for pretrained weights": "fine-tune",
        "strategy of auto without a predictor": "recount",
        "strategy for a pair": "standard",
        "setting for a strategy's start": "recount.start",
    }
