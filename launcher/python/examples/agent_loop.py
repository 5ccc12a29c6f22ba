"""The agent that resident_agent.py starts inside a sandbox. It prints one line of JSON a turn."""

from __future__ import annotations

import json
import subprocess

SCRIPT = ["cat stats.py", "sed -i s/list/sorted/ stats.py", "python3 -m unittest"]


def scripted_model(observations: list[str]) -> str | None:
    """A STAND-IN for a model. A real agent asks a service that the sandbox's `allow` names."""
    return SCRIPT[len(observations)] if len(observations) < len(SCRIPT) else None


def main() -> None:
    observations: list[str] = []
    while (action := scripted_model(observations)) is not None:
        done = subprocess.run(action, shell=True, capture_output=True, text=True)
        observations.append(done.stdout + done.stderr)
        turn = {"action": action, "exit_code": done.returncode, "observation": observations[-1]}
        print(json.dumps(turn), flush=True)


if __name__ == "__main__":
    main()
