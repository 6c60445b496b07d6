"""Sending a sampler to the workers of a Dask cluster, each of which compiles it once."""

from __future__ import annotations

import functools
import pickle
import sys
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from gibbous.errors import GibbousError, warn
from gibbous.run.kernels.kernel import Kernel
from gibbous.run.programs import COMPILING
from gibbous.version import __version__

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client, Future

_SAMPLERS_KEPT = 4  # By each worker.
_CONNECTING_SECONDS = 10


class Sampling(Protocol):
    """What a worker uses of a `Sampler`."""

    @property
    def kernel(self) -> Kernel[Any]:
        """The sweep that moves its share of the chains."""

    def with_data(self, data: object) -> Sampling:
        """Return the sampler for one of many data sets."""

    def sample(self) -> xr.DataTree:
        """Return a fit."""


@contextmanager
def connected(address: str) -> Iterator[Client]:
    """Yield a Dask client of the scheduler at an address, and close it afterwards."""
    try:
        from distributed import Client
    except ImportError:
        cure = "Install it with: pip install 'dask[distributed]'"
        raise GibbousError("a cluster needs Dask", cure=cure) from None
    try:
        client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        cure = "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        raise GibbousError(f"no Dask scheduler answers at {address}: {error}", cure=cure) from None
    with client:
        yield client


class Workers:
    """The workers of a cluster, which call functions of one sampler.

    Tasks keep nothing, so Dask can run a lost one again.
    """

    def __init__(self, executor: Any, sampler: Sampling) -> None:
        if "distributed" not in sys.modules or not isinstance(
            executor, sys.modules["distributed"].Client
        ):
            cure = "Pass Client(cluster) or Client(address), from dask.distributed."
            cause = f"executor is a {type(executor).__name__}, but must be a Dask client"
            raise GibbousError(cause, cure=cure)
        if executor.status != "running":
            raise GibbousError("this Dask client is closed", cure="Make a new one.")
        self._client: Client = executor
        self._sampler = self._submit("sampler", functools.partial(bytes, _pickled(sampler)))
        if not self.threads():
            text = "the cluster has no workers yet, so the run waits for some"
            warn(text)

    def threads(self) -> list[str]:
        """Return the worker of each thread that there is now, with one of every worker first."""
        with as_gibbous_error():
            counts = self._client.nthreads()
        return [x for _, x in sorted((k, x) for x, count in counts.items() for k in range(count))]

    def submit(self, name: str, work: Callable[[Sampling], Any], at: str | None = None) -> Future:
        """Have a function of the sampler called, if possible on the worker `at`."""
        call = functools.partial(_call, __version__, work)
        return self._submit(name, call, self._sampler, workers=at, allow_other_workers=bool(at))

    def as_completed(self, futures: Collection[Future]) -> Iterator[Future]:
        """Yield some futures in the order in which they finish."""
        from distributed import as_completed

        yield from as_completed(futures, loop=self._client.loop)

    def _submit(
        self, name: str, call: Callable[..., Any], *given: Future, **options: Any
    ) -> Future:
        import dask

        # Dask would have large inputs scattered, but those are lost with the worker that has them.
        quiet = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
        with dask.config.set(quiet), as_gibbous_error():
            key = f"{name}-{uuid.uuid4().hex}"
            future: Future = self._client.submit(call, *given, key=key, **options)
        return future


@contextmanager
def released(futures: Collection[Future]) -> Iterator[None]:
    """Release some futures afterwards, so that Dask starts none and forgets their results."""
    try:
        yield
    finally:
        for future in futures:
            future.release()


@contextmanager
def as_gibbous_error() -> Iterator[None]:
    """Turn a failure of the cluster into a `GibbousError`."""
    try:
        yield
    except GibbousError:
        raise
    except Exception as error:
        cause = f"the cluster failed with {type(error).__name__}: {error}"
        cure = f"Its scheduler and workers need gibbous {__version__}, and memory for their part."
        raise GibbousError(cause, cure=cure) from error


def _pickled(sampler: Sampling) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(sampler))
    except (pickle.PicklingError, TypeError) as error:
        cure = "Its functions must not hold on to open files, locks or connections."
        raise GibbousError(f"this model cannot be sent to workers: {error}", cure=cure) from None


def _call(version: str, work: Callable[[Sampling], Any], pickled: bytes) -> Any:
    if version != __version__:
        cause = f"a worker has gibbous {__version__}, and the client {version}"
        raise GibbousError(cause, cure="Install one version everywhere.")
    with COMPILING:
        sampler = _compiled(pickled)
    return work(sampler)


_compiled: Callable[[bytes], Sampling] = functools.lru_cache(_SAMPLERS_KEPT)(pickle.loads)
