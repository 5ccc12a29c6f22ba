"""An environment for mini-swe-agent: `--environment-class dsec.minisweagent.DsecEnvironment`."""

from __future__ import annotations

import contextlib
import os
import platform
import traceback
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from minisweagent.exceptions import Submitted
from pydantic import Field

from ._blocking import _NeverSuspendingClient
from ._errors import ConfigurationError, Error
from ._harness.errors import ImageError, InfrastructureError
from ._harness.images import Dockerfile, Importer
from ._harness.rollout import Rollout
from ._harness.settings import Settings
from ._runtime import finish

__all__ = ["DsecEnvironment", "DsecEnvironmentConfig", "ImageError", "InfrastructureError"]

_SUBMIT_MARKER = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class DsecEnvironmentConfig(Settings):
    """The fields that Docker's environment also has mean the same here."""

    image: str = ""
    """An environment, an image reference, or `dockerfile:DIRECTORY`.

    In the SWE-bench runners, the default is the instance's image.
    """
    cwd: str = ""
    env: dict[str, str] = Field({})
    forward_env: list[str] = Field([])
    timeout: float = 30
    interpreter: list[str] = Field(["bash", "-lc"])


class DsecEnvironment:
    """After any exception, the SWE-bench batch runner records an empty patch, which scores 0.

    It does not if saving the agent raises one. So in a batch, DSec's failure is held back until the
    agent exists, and is raised again when the agent is saved.
    """

    def __init__(self, **settings: Any) -> None:
        self.config = DsecEnvironmentConfig(**settings)
        self._rollout = Rollout()
        self._held: Error | None = None
        self._has_agent = False
        # The runners never clean up an environment. They only drop it.
        self._finalizer = weakref.finalize(self, _close, self._rollout, os.getpid())
        runner = _find_swebench_runner()
        self._in_batch = bool(
            runner and runner.f_back and runner.f_back.f_code.co_name == "process_instance"
        )
        if runner and not self.config.image:
            self.config.image = runner.f_locals.get("image_name", "")
        with self._holding_errors():
            self._start()

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: float | None = None
    ) -> dict[str, Any]:
        with self._holding_errors():
            self._raise_if_held()
            return self._execute(action.get("command", ""), cwd, timeout)
        # Only the batch's startup command gets here, and no model sees its result.
        return {"output": "", "returncode": 0, "exception_info": ""}

    def get_template_vars(self, **more: Any) -> dict[str, Any]:
        # An agent calls this before its model acts.
        self._has_agent = True
        self._raise_if_held()
        return self.config.model_dump() | platform.uname()._asdict() | {"system": "Linux"} | more

    def serialize(self) -> dict[str, Any]:
        self._raise_if_held()
        config = {
            "environment": self.config.model_dump(mode="json"),
            "environment_type": f"{type(self).__module__}.{type(self).__name__}",
        }
        return {"info": {"config": config, "dsec_sandbox": self._rollout.id}}

    def cleanup(self) -> None:
        self._finalizer()

    @contextlib.contextmanager
    def _holding_errors(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            if self._in_batch:
                self._held = error
            if self._has_agent or not self._in_batch:
                raise

    def _raise_if_held(self) -> None:
        if self._held is not None:
            raise self._held

    def _execute(self, command: str, cwd: str, timeout: float | None) -> dict[str, Any]:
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

    def _start(self) -> None:
        config = self.config
        if not config.image:
            raise ConfigurationError("the environment has no image; set environment.image")
        directory = config.image.removeprefix("dockerfile:")
        source = config.image if directory == config.image else Dockerfile(Path(directory))
        image = Importer(config.build_contexts, config.import_flags).resolve(source)
        options = {"network": config.sandbox.get("network", "public")}
        finish(self._rollout.start(_NeverSuspendingClient(), image.environment, config, options))


def _close(rollout: Rollout, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A forked child must leave its parent's sandbox alone.
        finish(rollout.close())


def _find_swebench_runner() -> FrameType | None:
    """That function knows the instance's image, but tells it only to the built-in environments."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return next((each for each in frames if each.f_code.co_name == "get_sb_environment"), None)
