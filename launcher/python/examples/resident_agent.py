"""An agent loop that runs inside its sandbox, and so outlives the trainer that started it.

    mkdsec-layer build workspace/stats:1 task/testbed --prefix /testbed
    python3 resident_agent.py base/debian:12,workspace/stats:1 trajectory.jsonl

The base needs python3. Kill this trainer, and the agent works on. Run the same line again, and it
joins that agent, or collects what it left. The agent's model is a scripted stand-in.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import dsec


def train(environment: str, trajectory_file: Path, key: str) -> None:
    agent = Path(__file__).with_name("agent_loop.py").read_bytes()
    with dsec.Client() as client:
        # No `with` for the sandbox: it must stay if this process is interrupted.
        sandbox = client.create(environment, key=key, workdir="/testbed", ttl="1h")
        with sandbox.stream(
            ["python3", "/opt/agent_loop.py"],
            key="agent",
            files={"/opt/agent_loop.py": agent},
            timeout="1h",
        ) as stream:
            for output in stream:
                print(output.text, end="", flush=True)
            result = stream.result()
        if not result.ok or result.truncated:
            sys.exit(f"the trajectory is incomplete: {result.outcome} {result.message}")
        trajectory_file.write_bytes(result.stdout_bytes)
        sandbox.remove()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Runs a scripted agent inside a sandbox.")
    parser.add_argument("environment", help="a base with python3, and the workspace")
    parser.add_argument("trajectory", type=Path, help="the JSON Lines file to write")
    parser.add_argument("--key", default="resident-agent", help="names the sandbox")
    arguments = parser.parse_args()
    train(arguments.environment, arguments.trajectory, arguments.key)
