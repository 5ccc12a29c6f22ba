"""Many tasks, threads, loops and processes on one client."""

import asyncio
import multiprocessing
import resource

import pytest

import dsec
from support.helpers import output


@pytest.mark.slow
def test_thousands_of_calls_are_in_flight_at_once():
    """A mock answers none of them until it has them all."""
    count, arrived = 2000, []
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        arrived.append(writer)
        if len(arrived) == count:
            for each in arrived:
                each.write(b'HTTP/1.0 200 OK\r\n\r\n{"sandboxes": []}')
                each.close()

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0, backlog=count) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            async with dsec.AsyncClient(url, "token") as client:
                return await asyncio.gather(*(client.list() for _ in range(count)))

    assert asyncio.run(main()) == [[]] * count


def test_a_call_gets_past_hundreds_that_wait(node, images, job):
    async def main():
        async with node.client(dsec.AsyncClient) as client:
            sandbox = await client.create(images.busybox, labels=job)
            command = await sandbox.start(["head", "-n1"], open_stdin=True)
            streams = await asyncio.gather(*(command.stream() for _ in range(300)))
            await command.write("go\n")
            return [(await stream.read()).text for stream in streams]

    assert asyncio.run(main()) == ["go\n"] * 300


def test_a_cancelled_call_leaves_the_command_running_and_the_client_sound(node, images, job):
    async def main():
        async with node.client(dsec.AsyncClient) as client:
            sandbox = await client.create(images.busybox, labels=job)
            options = {"key": "slow", "open_stdin": True}
            stream = await sandbox.stream(["head", "-n1"], **options)
            for waiting in (sandbox.exec(["head", "-n1"], **options), stream.read()):
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(waiting, 0.1)
            await stream.command.write("on\n")
            assert [piece.text async for piece in stream] == ["on\n"]
            assert (await sandbox.exec(["head", "-n1"], **options)).stdout == "on\n"

    asyncio.run(main())


def test_a_cancelled_with_block_removes_its_sandbox(node, client, images, job):
    async def roll_out(async_client):
        async with await async_client.create(images.busybox, labels=job) as sandbox:
            asyncio.current_task().cancel()
            await sandbox.exec(["sleep", "1000"])

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(roll_out(node.client(dsec.AsyncClient)))
    assert client.list(job) == []


def test_either_client_works_under_any_event_loop(node, client):
    async_client = node.client(dsec.AsyncClient)

    async def main():
        return (await async_client.node()).version == client.node().version

    assert asyncio.run(main())
    assert asyncio.run(main())


def test_a_forked_process_shares_no_connection(client, images, job):
    sandbox = client.create(images.busybox, labels=job)

    def work(name):
        for _ in range(20):
            assert output(sandbox, ["echo", name]) == f"{name}\n"

    child = multiprocessing.get_context("fork").Process(target=work, args=["child"])
    child.start()
    work("parent")
    child.join()
    assert child.exitcode == 0
