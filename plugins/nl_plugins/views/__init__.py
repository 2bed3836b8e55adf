"""Pages, plots, typeset tables and exported models. Each takes a job's figures, and gives files for its folder."""

from nlcore import hookimpl

NL_API_VERSION = 1


@hookimpl
def nl_defaults() -> dict[str, str]:
    return {
        "view of a run": f"{__name__}.run:run_page",
        "view of an audit": f"{__name__}.audit:audit_files",
        "view of a bench": f"{__name__}.bench:bench_files",
        "view of a model": f"{__name__}.onnx_model:write_onnx",
    }
