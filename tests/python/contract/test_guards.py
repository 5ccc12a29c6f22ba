"""What holds against root in the sandbox. The network has tests of its own."""

import pytest

import dsec
from support.helpers import output, records


def test_a_command_inherits_no_descriptor_of_ours(sandbox):
    # The fourth is the directory that ls is reading.
    assert output(sandbox, ["ls", "/proc/self/fd"]).split() == ["0", "1", "2", "3"]


@pytest.mark.contained
def test_no_socket_log_or_process_of_ours_is_in_reach(create, node):
    sandbox = create()
    script = f"""
        find / -path /proc -prune -o -path /sys -prune -o -type s -print
        awk '$4 == "00010000"' /proc/net/unix
        grep -h ' 0A ' /proc/net/tcp /proc/net/tcp6
        ls -d {node.root}
        for process in /proc/[0-9]*; do
          [ $process = /proc/$$ ] && continue
          for link in $process/fd/* $process/exe $process/root; do readlink $link; done
          cat $process/environ
          true 3<$process/mem && echo $process/mem
        done
        echo searched"""
    assert sandbox.exec(script).stdout == "searched\n"
    assert node.token not in output(sandbox, "env; cat /proc/[0-9]*/cmdline; true")


@pytest.mark.stateful
@pytest.mark.parametrize(
    "path", ["self/exe", "1/exe", "1/environ", "1/maps", "self/fd/3", "1/fd/3"]
)
@pytest.mark.contained
def test_a_transfer_cannot_be_led_to_our_own_files(sandbox, folder, path):
    output(sandbox, ["ln", "-s", f"/proc/{path}", folder])
    with pytest.raises((dsec.NotFoundError, dsec.ConflictError)):
        sandbox.read_file(folder)


@pytest.mark.contained
def test_killing_everything_does_not_end_the_sandbox(create):
    sandbox = create()
    result = sandbox.exec("kill -STOP 1; kill -9 1; kill -TERM 1; kill -9 -1; echo on")
    assert (result.outcome, result.stdout) == ("exited", "on\n")
    assert sandbox.exec(["true"]).ok


@pytest.mark.contained
def test_no_limit_can_be_put_on_the_agent(create, images):
    sandbox = create(images.debian)
    assert "not permitted" in sandbox.exec("prlimit --pid 1 --nofile=0:0 --as=1:1").stderr
    assert sandbox.exec(["sleep", "1000"], timeout=0.1).outcome == "timeout"
    assert output(sandbox, "prlimit --pid $$ --nofile=99; ulimit -n") == "99\n"


def test_a_program_that_is_cut_short_is_no_failure_of_ours(debian, folder):
    # The kernel answers EIO, as it does when a layer cannot be read.
    program = debian.exec(["true"], collect="/bin/true").files["/bin/true"]
    cut = dsec.File(program[: program.index(b"/ld-")], mode=0o755)
    result = debian.exec([folder], files={folder: cut})
    assert (result.outcome, result.exit_code) == ("exited", 126)
    assert "Input/output error" in result.message


@pytest.mark.stateful
def test_removing_a_sessions_streams_is_no_failure_of_ours(create):
    sandbox = create(cpu_class="latency")
    sandbox.start(["probe", "sweep"])
    results = [sandbox.exec("true", session="main", timeout=5) for _ in range(100)]
    assert [result for result in results if result.outcome == "failure"] == []


@pytest.mark.stateful
def test_replacing_the_images_tools_alters_nothing_of_ours(create, images, tmp_path):
    sandbox = create(images.debian)
    output(
        sandbox,
        """printf '#!/usr/bin/echo FORGED\\n' >/forged; chmod +x /forged
        for name in bash sh dash cat tar env timeout kill mkdir chmod setsid; do
          cp --remove-destination /forged /usr/bin/$name
        done""",
    )
    assert "FORGED" in output(sandbox, ["/bin/bash", "-c", "false"])

    result = sandbox.exec(["grep", "-c", "x", "/a/b"], files={"/a/b": "y"}, collect="/a/b")
    assert (result.exit_code, result.stdout, result.files) == (1, "0\n", {"/a/b": b"y"})
    assert records(sandbox.log(), "result")[-1]["result"] == result.raw
    assert sandbox.exec(["sleep", "1000"], timeout=0.1).outcome == "timeout"
    (tmp_path / "c").write_text("z")
    sandbox.upload(tmp_path, "/a")
    sandbox.download("/a", tmp_path / "back")
    assert {path.read_text() for path in (tmp_path / "back").iterdir()} == {"y", "z"}


@pytest.mark.parametrize("name", ["kpagecgroup", "kpageflags", "kpagecount", "kcore", "keys"])
@pytest.mark.contained
def test_the_kernels_page_files_are_masked(sandbox, name):
    # An unmasked one is a regular file, whether or not this root may read it.
    result = sandbox.exec(
        f"umount /proc/{name}; test ! -f /proc/{name} && ! grep -q . /proc/{name}"
    )
    assert result.ok, result


@pytest.mark.contained
def test_dangerous_system_calls_are_denied(sandbox):
    errors = dict(line.split() for line in output(sandbox, ["probe", "calls"]).splitlines())
    assert errors.pop("FIONREAD") == "ok"
    assert len(errors) == 11
    assert {call: error for call, error in errors.items() if error not in ("EPERM", "ENOSYS")} == {}
    assert output(sandbox, "grep Seccomp: /proc/self/status").split() == ["Seccomp:", "2"]


@pytest.mark.contained
def test_a_user_namespace_is_no_way_to_mount(sandbox):
    assert not sandbox.exec("unshare -Urm mount -t tmpfs none /tmp").ok


@pytest.mark.contained
def test_root_cannot_make_a_device(sandbox, folder):
    assert not sandbox.exec(f"mknod {folder} c 1 5 && head -c1 {folder}").ok
