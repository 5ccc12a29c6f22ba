"""The exceptions that the adapters give to a harness."""

from __future__ import annotations

from .._errors import Error


class InfrastructureError(Error):
    """DSec failed, so the rollout has no meaningful score."""


class ImageError(Error):
    """A Dockerfile could not be built, or an image could not be imported."""


class UnsupportedTaskError(Error):
    """The task needs something that a sandbox lacks."""


def unsupported(need: str) -> UnsupportedTaskError:
    return UnsupportedTaskError(
        f"the task needs {need}, which a DSec sandbox lacks; run it in the harness's Docker "
        "environment, which can start from DSec's store through the snapshotter (docs/docker.md)"
    )
