"""`mkdsec-layer import dockerfile:`, with the real Buildah."""

import pytest

from support.engines import Registry
from support.helpers import unique

ON_BASE = "--build-context=busy=env/base:1"
RANDOM = "RUN head -c 8 /dev/urandom | od -x >/random\n"

pytestmark = pytest.mark.usefixtures("base")


def test_a_build_has_its_files_and_settings_and_stands_on_its_context(builder):
    steps = """FROM busy AS first
        ARG WHO=nobody
        WORKDIR /app
        COPY note .
        RUN --mount=type=secret,id=key wc -c </run/secrets/key >size
        RUN echo $WHO $FROM_BASE >who; rm /bin/vi
        ENV MODE=fast
        USER ann
        FROM first
        RUN false
        """
    builder.write("a task", {"Other": steps, "note": "text"})
    secret = unique("secret-")
    builder.write("keys", {"key": secret})
    flags = ["--target=first", "--build-arg=WHO=$(me) 'too'", "--secret=id=key,src=keys/key"]
    builder("import", "env/t:1", "dockerfile:a task:Other", ON_BASE, *flags)
    shown = builder("cat", "env/t:1", "/app/note", "/app/size", "/app/who")
    assert shown == f"text{len(secret)}\n$(me) 'too' yes"
    assert "vi" not in builder("ls", "env/t:1", "/bin").split()
    defaults = builder.json("inspect", "env/t:1")["defaults"]
    assert (defaults["env"]["MODE"], defaults["workdir"], defaults["user"]) == (
        "fast",
        "/app",
        "ann",
    )
    assert builder.layers_of("env/t:1")[:-1] == ["base/busy:1", "toolkit/small:1"]
    assert secret not in builder("inspect", "--json", "env/t:1")
    builder("export", "env/t:1", "whole.tar")
    assert secret.encode() not in (builder.directory / "whole.tar").read_bytes()


def test_a_list_goes_on_after_a_failed_step_and_then_builds_only_what_changed(builder):
    broken = (
        "# Note\nFROM busy\nRUN true\n\nRUN echo one && \\\n  echo the cause && exit 3\nRUN true"
    )
    builder.write("bad", {"Dockerfile": broken})
    for name in ("Kept/environment", "changed"):
        builder.write(name, {"Dockerfile": f"FROM busy\nCOPY data /\n{RANDOM}", "data": name})
    listed = "dockerfile:bad\ndockerfile:Kept/environment\ndockerfile:changed\ndockerfile:absent\n"
    done = builder.attempt("import", "--from-file=-", ON_BASE, input=listed)
    assert done.returncode == 1
    assert "one\nthe cause\n" in done.stderr
    assert "line 1: dockerfile:bad: Dockerfile, line 5: " in done.stderr
    assert "line 4: dockerfile:absent: absent is not a directory" in done.stderr
    assert builder.names("env/") == ["env/base:1", "env/changed:latest", "env/kept:latest"]

    before = [builder("cat", f"env/{name}", "/random") for name in ("kept", "changed")]
    # Only the store remembers now, as it would on another machine.
    builder("gc", "--grace=0s")
    builder.variables["DSEC_ROOT"] += "-2"
    builder.write("changed", {"data": "new"})
    (builder.directory / "Kept/environment/data").touch()
    builder("import", "--from-file=-", ON_BASE, input=listed.split("\n", 1)[1].rsplit("\n", 2)[0])
    assert builder("cat", "env/kept", "/random") == before[0]
    assert builder("cat", "env/changed", "/random") != before[1]
    assert builder("cat", "env/changed", "/data") == "new"


@pytest.mark.slow
def test_a_changed_context_argument_or_fresh_builds_again(builder):
    builder.write("task", {"Dockerfile": f"FROM busy\nARG A\n{RANDOM}"})

    def build(*flags):
        builder("import", "env/t", "dockerfile:task", ON_BASE, *flags)
        return builder("cat", "env/t", "/random")

    seen = [build(), build("--build-arg=A=1"), build("--fresh")]
    builder("compose", "env/base:1", "base/busy:1", "--force")
    assert len({*seen, build()}) == 4


@pytest.mark.slow
def test_a_base_from_a_registry_is_converted_once(builder):
    with Registry(builder.directory / "registry") as registry:
        base = f"{registry.host}/busy:1"
        builder("export", "env/base:1", f"docker://{base}", "--plain-http")
        converted = []
        for name in "ab":
            builder.write(name, {"Dockerfile": f"FROM {base}\nRUN echo {name} >/name\n"})
            report = builder.json("import", f"env/{name}", f"dockerfile:{name}", "--plain-http")
            converted.append(report["converted"])
            assert builder("cat", f"env/{name}", "/opt/tool", "/name") == f"one{name}"
    assert converted == [3, 1]


@pytest.mark.slow
def test_a_dockerfile_from_a_windows_editor_builds(builder):
    builder.write("task", {"Dockerfile": "\ufeffFROM busy\r\nRUN echo a \\\r\n b >/out\r\n"})
    builder("import", "env/t", "dockerfile:task", ON_BASE)
    assert builder("cat", "env/t", "/out") == "a b"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["dockerfile:task:Nope"], "there is no file task/Nope"),
        (["dockerfile:task", "--build-context=busy"], "write NAME=ENV"),
        (["dockerfile:task", "--build-context=busy=env/nope:1"], "env/nope:1"),
        (["dockerfile:task", "--network=bridge"], "private, host or none"),
        (["dockerfile:task", "--target=nope", ON_BASE], "nope"),
    ],
)
def test_bad_input_is_named(builder, arguments, cause):
    builder.write("task", {"Dockerfile": "FROM busy\n"})
    done = builder.attempt("import", "env/t:1", *arguments)
    assert done.returncode != 0
    assert cause in done.stderr
    assert builder.names("env/") == ["env/base:1"]
