"""An environment for mini-swe-agent: `--environment-class dsec.minisweagent.DsecEnvironment`.

`python -m dsec.minisweagent OUTPUT` prepares a batch's directory for running again the instances
on which DSec failed.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import weakref
from pathlib import Path
from typing import Any

import yaml
from minisweagent.exceptions import Submitted
from pydantic import Field

from ._blocking import _NeverSuspendingClient
from ._errors import ConfigurationError
from ._harness.errors import ImageError, InfrastructureError
from ._harness.images import Dockerfile, Importer
from ._harness.rollout import Rollout
from ._harness.settings import Settings
from ._runtime import finish

__all__ = ["DsecEnvironment", "DsecEnvironmentConfig", "ImageError", "InfrastructureError"]

_IMAGE_DIRECTIVE = "dsec-image "
_SUBMIT_MARKER = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_NO_IMAGE = (
    "the environment has no image; set environment.image, or in a batch begin "
    f"run.env_startup_command with the line '{_IMAGE_DIRECTIVE}IMAGE' (docs/harnesses.md)"
)


class DsecEnvironmentConfig(Settings):
    """The fields that Docker's environment also has mean the same here."""

    image: str = ""
    """An environment, an image reference, or `dockerfile:DIRECTORY`."""
    cwd: str = ""
    env: dict[str, str] = Field({})
    forward_env: list[str] = Field([])
    timeout: float = 30
    interpreter: list[str] = Field(["bash", "-lc"])


class DsecEnvironment:
    def __init__(self, **settings: Any) -> None:
        self.config = DsecEnvironmentConfig(**settings)
        self._rollout = Rollout()
        # The runners never clean up an environment. They only drop it.
        self._finalizer = weakref.finalize(self, _close, self._rollout, os.getpid())
        if self.config.image:
            self._start()

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: float | None = None
    ) -> dict[str, Any]:
        command = action.get("command", "")
        if not self.config.image:
            command = self._start_from_directive(command)
        config = self.config
        forwarded = {name: os.environ[name] for name in config.forward_env if name in os.environ}
        ending = finish(
            self._rollout.run(
                [*config.interpreter, command],
                workdir=cwd or config.cwd,
                env=forwarded | config.env,
                timeout=timeout or config.timeout,
                merge=True,
            )
        )
        first_line, _, submission = ending.stdout.lstrip().partition("\n")
        if ending.exit_code == 0 and first_line.strip() == _SUBMIT_MARKER:
            extra = {"exit_status": "Submitted", "submission": submission}
            raise Submitted({"role": "exit", "content": submission, "extra": extra})
        return {
            "output": ending.stdout,
            "returncode": ending.exit_code,
            "exception_info": ending.note,
        }

    def get_template_vars(self, **more: Any) -> dict[str, Any]:
        # An agent calls this before its model acts, so a model never gets to choose the image.
        if not self.config.image:
            raise ConfigurationError(_NO_IMAGE)
        return self.config.model_dump() | platform.uname()._asdict() | {"system": "Linux"} | more

    def serialize(self) -> dict[str, Any]:
        config = {
            "environment": self.config.model_dump(mode="json"),
            "environment_type": f"{type(self).__module__}.{type(self).__name__}",
        }
        return {"info": {"config": config, "dsec_sandbox": self._rollout.id}}

    def cleanup(self) -> None:
        self._finalizer()

    def _start_from_directive(self, command: str) -> str:
        """Returns the rest of the command.

        The batch runner tells a plug-in nothing about its instance, except through the template of
        the startup command.
        """
        directive, _, rest = command.lstrip().partition("\n")
        image = directive.removeprefix(_IMAGE_DIRECTIVE).strip()
        if not directive.startswith(_IMAGE_DIRECTIVE) or not image:
            raise ConfigurationError(_NO_IMAGE)
        self.config.image = image
        self._start()
        return rest

    def _start(self) -> None:
        config = self.config
        directory = config.image.removeprefix("dockerfile:")
        source = config.image if directory == config.image else Dockerfile(Path(directory))
        image = Importer(config.build_contexts, config.import_flags).resolve(source)
        options = {"network": config.sandbox.get("network", "public")}
        finish(self._rollout.start(_NeverSuspendingClient(), image.environment, config, options))


def _close(rollout: Rollout, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A forked child must leave its parent's sandbox alone.
        finish(rollout.close())


def _drop_failed_instances(output: Path) -> list[str]:
    """The runner records an empty patch after any exception, and a grader would score that 0."""
    statuses = {}
    for report in sorted(output.glob("exit_statuses_*.yaml")):
        for status, ids in yaml.safe_load(report.read_text())["instances_by_exit_status"].items():
            statuses.update(dict.fromkeys(ids, status))
    path = output / "preds.json"
    predictions = json.loads(path.read_text())
    ours = (InfrastructureError.__name__, ImageError.__name__, ConfigurationError.__name__)
    failed = [id for id in predictions if statuses.get(id) in ours]
    partial = path.with_suffix(".part")
    partial.write_text(json.dumps({id: p for id, p in predictions.items() if id not in failed}))
    partial.replace(path)
    return failed


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m dsec.minisweagent",
        description="Remove from a batch's preds.json the instances on which DSec failed.",
    )
    parser.add_argument("output", type=Path, help="the batch's output directory")
    try:
        for instance in _drop_failed_instances(parser.parse_args().output):
            print(instance)
    except (OSError, ValueError, yaml.YAMLError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    _main()
