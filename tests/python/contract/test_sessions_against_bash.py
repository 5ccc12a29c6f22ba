"""Seeded scripts of what agents type give the same in a session as in one bash under runc."""

import json
import random
import re
import shlex
import shutil
import subprocess

import pytest

from support.helpers import unique

pytestmark = pytest.mark.stateful

# Each is a script, or one and its input. Under `set -e` none may fail, or bash would end.
SAFE = [
    "echo $?",
    "mkdir -p a/b && cd a",
    "cd - >/dev/null; pwd",
    "pushd /tmp >/dev/null; dirs -p | wc -l; popd >/dev/null",
    'export A="it\'s ${A-} $"; B=${B-}x',
    "unset A",
    'greet() { echo "hi $1 ${B-}"; return 0; }; greet you',
    "list+=(one 'two words'); echo ${#list[@]}",
    "declare -A map; map[k]=${map[k]-}v; echo ${map[k]}",
    "set -- x 'y z'; shift",
    'echo $# "$@"',
    "umask 027; touch new; stat -c %a new; rm new",
    "cat >f.py <<'EOF'\nprint('a $b')\nEOF\ncat f.py",
    "for i in 1 2 3; do\n  [ $i = 2 ] && continue\n  echo $i\ndone",
    "echo out; echo err >&2",
    "printf 'no newline'",
    "# a comment\necho after",
    "echo 'A=sourced; cd .' >env.sh; source ./env.sh",
    "set -a; C=all; set +a",
    "set -o pipefail",
    "shopt -s nullglob; echo none*",
    "trap 'echo caught' USR1; kill -USR1 $$; echo on",
    "(sleep 0.05; echo job) & wait $!",
    "exec 3>log; echo three >&3",
    "exec 5<<<'kept'",
    "[ -e absent ] && echo there",
    "! true",
    "IFS=:; x=a:b; printf '<%s>' $x; unset IFS",
    "cat",
    ("cat", "typed\n"),
    ("read -r first; read -r second; echo $second $first", "1\n2\n3\n"),
    ("while read -r line; do n=$((${n-0} + 1)); done; echo $n", "a\nb\n"),
    ("true", "never read\n"),
]
FAILING = [
    "false",
    "(exit 42)",
    "no-such-program",
    "cd /absent",
    "ls absent | cat",
    "greet again",
    "echo more >&3; cat log",
    "read -r -u 5 word; echo $word",
    "sh -c 'kill -9 $$' 2>/dev/null | cat",
    "return 3",
]
STATE = 'echo $? "${A-}" "${B-}" "${C-}" $PWD $(umask) $#; printenv A B C; set +o | grep -v history'


def turns_of(seed):
    chance = random.Random(seed)
    turns = ["rm -rf /tmp/work; mkdir /tmp/work; cd /tmp/work; cd ."]
    turns += chance.choices(SAFE + FAILING, k=30)
    turns += ["set -eu", *chance.choices(SAFE, k=10), "set +eu", STATE]
    return [turn if isinstance(turn, tuple) else (turn, None) for turn in turns]


def tidy(errors):
    """The two count lines differently."""
    return re.sub(r"^(/bin/bash|main|environment): line \d+: ", "", errors, flags=re.MULTILINE)


@pytest.fixture(scope="module")
def real_bash(node, images, scratch):
    """Gives the output, errors and status of each turn."""
    if not shutil.which("runc"):
        pytest.skip("needs runc on PATH")
    bundle = scratch / unique("bundle-")
    (root := bundle / "rootfs").mkdir(parents=True)
    subprocess.run(["runc", "spec"], cwd=bundle, check=True)
    config = json.loads((bundle / "config.json").read_text())
    config["root"]["readonly"] = False
    config["process"].update(terminal=False, args=["/bin/bash"], rlimits=[])
    config["linux"].update(cgroupsPath=unique("dsec-test-"), resources={})
    (bundle / "config.json").write_text(json.dumps(config))

    def run(turns):
        typed = ""
        for script, data in turns:
            source = "</dev/null" if data is None else f"< <(printf %s {shlex.quote(data)})"
            typed += f"{{ {script}\n}} {source}; "
            typed += "s=$?; printf '\\0%s\\0' $s; printf '\\0' >&2; (exit $s) && :\n"
        command = ["runc", "--root", bundle / "state", "run", "--no-new-keyring", unique()]
        done = subprocess.run(command, cwd=bundle, input=typed, capture_output=True, text=True)
        fields, errors = done.stdout.split("\0"), done.stderr.split("\0")
        assert len(errors) == len(turns) + 1, done.stderr
        return [(fields[2 * i], tidy(errors[i]), int(fields[2 * i + 1])) for i in range(len(turns))]

    node.run("mount.dsec", images.debian, root, "-o", "rw")
    yield run
    subprocess.run(["umount", root], check=True)


@pytest.mark.slow_in_guests
def test_a_session_does_what_one_bash_does(create, images, real_bash, guest):
    sandbox = create(images.debian, shell="/bin/bash -c")
    for seed in range(1 if guest else 10):
        turns = turns_of(seed)
        for (script, data), expected in zip(turns, real_bash(turns)):
            result = sandbox.exec(script, session=str(seed), stdin=data)
            got = (result.stdout, tidy(result.stderr), result.exit_code)
            assert (got, result.shell_replaced) == (expected, False), (seed, script)
