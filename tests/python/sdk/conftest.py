"""`connect` makes a test run twice: through `Client`, and through `AsyncClient`."""

import asyncio
import contextlib
import inspect

import pytest

import dsec

ASYNC_CLASSES = (dsec.AsyncClient, dsec.AsyncSandbox, dsec.AsyncCommand, dsec.AsyncStream)


class Awaiting:
    """Gives an asynchronous object a blocking face, by running each call on a real event loop."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        value = getattr(self._target, name)
        if inspect.ismethod(value):
            return lambda *arguments, **options: self._adopt(value(*arguments, **options))
        return self._adopt(value)

    def __enter__(self):
        return self.__getattr__("__aenter__")()

    def __exit__(self, *exception):
        return self.__getattr__("__aexit__")(*exception)

    def __iter__(self):
        iterator = self.__getattr__("__aiter__")()
        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield iterator.__getattr__("__anext__")()

    def _adopt(self, value):
        if inspect.iscoroutine(value):
            value = self._loop.run_until_complete(value)
        if isinstance(value, list):
            return [self._adopt(item) for item in value]
        return Awaiting(value, self._loop) if isinstance(value, ASYNC_CLASSES) else value


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    """Takes what a client takes."""
    with contextlib.ExitStack() as stack:
        loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
        stack.callback(lambda: loop.run_until_complete(loop.shutdown_asyncgens()))

        def make(*arguments, **options):
            if request.param == "blocking":
                return stack.enter_context(dsec.Client(*arguments, **options))
            return stack.enter_context(Awaiting(dsec.AsyncClient(*arguments, **options), loop))

        yield make
