"""A batch of repository-repair rollouts, graded apart, by a trainer that may be killed at any time.

    mkdsec-layer build workspace/stats:1 task/testbed --prefix /testbed
    mkdsec-layer build toolkit/verifier:1 task/verifier --prefix /opt/verifier
    python3 repair_rollouts.py base/debian:12,workspace/stats:1 toolkit/verifier:1 rewards.json

The base needs python3. Run the same line again after a kill. The trainer saves nothing on the way:
keys find its sandboxes again, and their logs have the turns so far.
"""

from __future__ import annotations

import argparse
import asyncio
import json
from pathlib import Path

import dsec

TEST = "python3 -m unittest"
SCRIPTS = {
    "repairs": [TEST, "sed -i s/list/sorted/ stats.py", TEST],
    "hard-codes": [TEST, "echo 'def median(values): return 2' > stats.py", TEST],
    "edits-the-test": [TEST, "sed -i 's/== 2/== 1/' test_stats.py", TEST],
    "replaces-python": [TEST, "ln -sf /bin/true /usr/bin/python3", TEST],
}


async def scripted_model(rollout: str, history: list[dsec.Result]) -> str | None:
    """A STAND-IN for a model: the next command of a fixed script, or None when it is done."""
    script = SCRIPTS[rollout]
    return script[len(history)] if len(history) < len(script) else None


async def roll_out(sandbox: dsec.AsyncSandbox, rollout: str) -> list[dsec.Result]:
    # A model would not answer the same way twice, so earlier turns are read back, not asked for.
    history = [await command.wait() for command in await sandbox.commands()]
    while (action := await scripted_model(rollout, history)) is not None:
        key = f"turn-{len(history)}"
        history.append(await sandbox.exec(action, key=key, merge=True, timeout="5m"))
        print(f"{rollout} {key}: {action}", flush=True)
    return history


async def grade(client: dsec.AsyncClient, sandbox: dsec.AsyncSandbox, verifier: str) -> dsec.Result:
    """Only /testbed crosses into the grader, so nothing else that the agent changed can count."""
    key = f"{sandbox.info.key}/grader"
    try:
        grader = await client.get(key=key)
    except dsec.NotFoundError:
        work = await sandbox.commit(f"snapshot/repair:{sandbox.id}", only="/testbed", force=True)
        grader = await client.create(
            [work.environment, verifier], key=key, labels=sandbox.info.labels, ttl="1h"
        )
    argv = ["/usr/bin/python3", "-I", "/opt/verifier/grade.py"]
    return await grader.exec(argv, key="grade", workdir="/", timeout="5m")


async def train(environment: str, verifier: str, rewards_file: Path, job: str) -> None:
    async def reward(rollout: str) -> float | None:
        sandbox = await client.create(
            environment, key=f"{job}/{rollout}", labels={"job": job}, workdir="/testbed", ttl="1h"
        )
        history = await roll_out(sandbox, rollout)
        verdict = await grade(client, sandbox, verifier)
        # A failure of the node says nothing of the policy, so such a rollout has no reward.
        if any(result.outcome == "failure" for result in [*history, verdict]):
            return None
        return float(verdict.ok)

    async with dsec.AsyncClient() as client:
        if not rewards_file.exists():
            rewards = await asyncio.gather(*map(reward, SCRIPTS))
            partial = rewards_file.with_suffix(".part")
            partial.write_text(json.dumps(dict(zip(SCRIPTS, rewards))))
            partial.replace(rewards_file)
        # Until the rewards are safe, the sandboxes are the trainer's only memory.
        await client.remove_job({"job": job})
    print(rewards_file.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Repairs a repository with a scripted model.")
    parser.add_argument("environment", help="a base with python3, and the workspace")
    parser.add_argument("verifier", help="the toolkit with /opt/verifier/grade.py")
    parser.add_argument("rewards", type=Path, help="the JSON file to write")
    parser.add_argument("--job", default="repair", help="names this batch's sandboxes")
    arguments = parser.parse_args()
    asyncio.run(train(arguments.environment, arguments.verifier, arguments.rewards, arguments.job))
