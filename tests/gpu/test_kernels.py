import pytest
import torch
from devices import cuda_only
from kernel_checks import Contract, check_a_million_columns, check_reduce, finish, in_new_process

from shapezoo.geometry import gauss_sum
from shapezoo.geometry.kernels.backends import choose

pytestmark = cuda_only  # tests/geometry holds the same checks on the CPU


@pytest.mark.parametrize("backend", ["triton", "keops", "dense"])
class TestOnCuda(Contract):
    @pytest.fixture(autouse=True)
    def on_cuda(self):
        with torch.device("cuda"):
            yield

    def test_many_items_and_many_dimensions(self, backend):
        sizes = [tuple(torch.randint(60, (100,)).tolist()) for _ in range(2)]
        check_reduce(backend, torch.float64, 2, True, True, sizes)
        check_reduce(backend, torch.float64, 2, True, True, ((3, 200, 2), (1500, 300, 0)))
        check_reduce(backend, torch.float32, 1, True, True, dim=32, channels=1)

    def test_on_a_side_stream(self, backend):
        x, stream = torch.randn(300, 3), torch.cuda.Stream()
        truth = gauss_sum(2 * x, x, x, 1.0, backend=backend)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(10**8)  # a backend that ignored the stream would not wait for its input
            assert torch.equal(gauss_sum(2 * x, x, x, 1.0, backend=backend), truth)


@pytest.mark.parametrize("backend", ["triton", "keops"])
@pytest.mark.parametrize("rows", [4, 1_100_000])  # the card is filled by spans of columns, or by the rows
def test_a_million_columns(backend, rows):
    with torch.device("cuda"):
        check_a_million_columns(backend, rows)


def test_auto_takes_triton_then_keops_then_dense():
    device = torch.device("cuda", 0)
    assert [choose("auto", device, dim) for dim in (3, 33, 257)] == ["triton", "keops", "dense"]


def rank():
    with torch.device("cuda"):
        check_reduce("keops", torch.float32, 2, True, True)


@pytest.fixture(scope="module", autouse=True)
def ranks(tmp_path_factory):
    """They start first, so that they compile while the other tests run."""
    folder = tmp_path_factory.mktemp("keops")
    processes = [in_new_process(rank, KEOPS_CACHE_FOLDER=str(folder)) for _ in range(2)]
    yield processes
    for process in processes:
        process.wait()


def test_ranks_share_an_empty_keops_cache(ranks):
    assert [finish(process) for process in ranks] == ["", ""]
