"""PyTorch's operators on the host. The tests in ../pytorch run on them too."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel


def test_views_alias_and_keep_their_strides():
    x = torch.arange(24.0, device="cuda").view(2, 3, 4)
    column, address = x[:, :, 1], x.data_ptr()
    assert column.mul_(-1) is column and x.data_ptr() == address
    assert x.tolist() == (torch.arange(24.0).view(2, 3, 4) * torch.tensor([1, -1, 1, 1])).tolist()
    assert (x.permute(2, 0, 1) + 1).stride() == (1, 12, 4)
    with pytest.raises(RuntimeError, match="single memory location"):
        x[0, 0, 1:].add_(x[0, 0, :-1])


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize("size", [0, 2, 5, 9])
def test_an_output_is_resized(size):
    out = torch.zeros(size, device="cuda")
    assert torch.add(torch.arange(5.0, device="cuda"), 1, out=out).tolist() == out.tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: x + x.cpu(), "same device"),
        (lambda x: torch.add(x, x, out=x.cpu()), "same device"),
        (lambda x: nn.Linear(2, 2)(x), "same device"),
        (lambda x: x.long() @ x.long(), "not implemented for 'Long'"),
        (lambda x: x.half() @ x, "dtype"),
        (lambda x: torch.linalg.inv(x.half()), "Half"),
        (lambda x: x.normal_(generator=torch.Generator()), "device type for generator"),
    ],
)
def test_what_a_gpu_refuses_is_refused(mistake, words):
    with pytest.raises(RuntimeError, match=words):
        mistake(torch.eye(2, device="cuda"))


def test_scalars_and_indices_may_be_on_the_cpu():
    assert (torch.arange(3, device="cuda")[torch.tensor([2, 0])] * torch.tensor(4)).tolist() == [8, 0]


def test_generators_repeat_and_leave_the_cpus_alone():
    def draw():
        return torch.randn(5, device="cuda").tolist() + nn.functional.dropout(torch.ones(64, device="cuda")).tolist()

    torch.manual_seed(3)
    on_cpu, first, state, second = torch.get_rng_state(), draw(), torch.cuda.get_rng_state(), draw()
    assert first != second and torch.equal(on_cpu, torch.get_rng_state())
    torch.cuda.set_rng_state(state)
    assert draw() == second
    torch.manual_seed(3)
    assert draw() == first


def gradients(function, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    result = function(*inputs)
    weights = torch.arange(result.numel()).sin().view(result.shape).to(result)
    return [each.float().cpu() for each in (result, *torch.autograd.grad(result, inputs, weights))]


@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION", "MATH"])
def test_each_back_end_of_attention(backend):
    def attend(*inputs):
        return nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)

    inputs = torch.randn(3, 2, 2, 64, 64).half()
    with sdpa_kernel(getattr(SDPBackend, backend)):
        found = gradients(attend, *inputs.cuda())
    torch.testing.assert_close(found, gradients(attend, *inputs.float()), atol=5e-3, rtol=5e-3)


@pytest.mark.filterwarnings("ignore")
def test_flash_attention_refuses_f32():
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION), pytest.raises(RuntimeError, match="No available kernel"):
        nn.functional.scaled_dot_product_attention(*torch.randn(3, 1, 2, 8, 64, device="cuda"))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN, nn.LSTMCell, nn.GRUCell, nn.RMSNorm, nn.BatchNorm1d])
def test_layers_whose_kernels_are_only_for_cuda(kind):
    layer, x = kind(6) if "Norm" in kind.__name__ else kind(6, 5), torch.randn(4, 6)

    def results(layer, x):
        def first(x, *_):
            return y[0] if isinstance(y := layer(x), tuple) else y

        first(x).square().sum().backward()
        return gradients(first, x) + [each.grad.cpu() for each in layer.parameters()]

    torch.testing.assert_close(results(copy.deepcopy(layer).cuda(), x.cuda()), results(layer, x), atol=1e-4, rtol=1e-4)


def test_a_layer_norm_of_halves_keeps_its_statistics_in_f32():
    inputs = [(torch.randn(150, 256) / 2 - 20).half(), torch.rand(256).half()]

    def norm(x, weight):
        return nn.functional.layer_norm(x, [256], weight)

    found, expected = (gradients(norm, *map(move, inputs)) for move in (torch.Tensor.cuda, torch.Tensor.float))
    torch.testing.assert_close(found, expected, atol=0.01, rtol=0.002)


def test_products_of_bytes():
    a, b = torch.randint(-2, 3, (2, 32, 32))
    assert torch.equal(torch._int_mm(a.char().cuda(), b.char().cuda().T).cpu().long(), a @ b.T)
    a8, b8, scale = a.cuda().to(torch.float8_e4m3fn), b.cuda().to(torch.float8_e4m3fn), torch.full((), 2.0).cuda()
    assert torch.equal(torch._scaled_mm(a8, b8.T, scale, scale, out_dtype=torch.float32).cpu().long(), 4 * a @ b.T)


@pytest.mark.parametrize("kind", ["fused", "foreach"])
def test_mixed_precision_follows_the_cpu(kind):
    def losses(model, x, device):
        is_cuda = device == "cuda"
        optimiser = torch.optim.AdamW(model.to(device).parameters(), 0.01, **{kind: is_cuda})
        scaler = torch.amp.GradScaler(init_scale=256, enabled=is_cuda)
        for _ in range(6):
            optimiser.zero_grad()
            with torch.autocast("cuda", enabled=is_cuda):
                y = model(x.to(device))
                loss = nn.functional.cross_entropy(y.softmax(1), torch.arange(8, device=device))
            assert y.dtype == (torch.float16 if is_cuda else torch.float32)
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            yield loss.item()

    model, x = nn.Sequential(nn.Linear(9, 16), nn.LayerNorm(16), nn.Linear(16, 8)), torch.randn(8, 9)
    assert list(losses(copy.deepcopy(model), x, "cuda")) == pytest.approx(list(losses(model, x, "cpu")), rel=5e-3)


def test_a_graph_runs_its_operators_at_each_replay():
    x, total, graph = torch.ones(4, device="cuda"), torch.zeros((), device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total += (x * 2).sum()
        noise = torch.rand(8, device="cuda")
    assert total.item() == 0
    graph.replay()
    first = noise.tolist()
    x.fill_(10)
    graph.replay()
    assert total.item() == 88 and noise.tolist() != first


def run(outside, program, *options):
    return outside("cuda-sim", "run", "--torch-operators=host", *options, "python", "app.py", files={"app.py": program})


def test_an_operator_that_cannot_run_fails_the_run_even_if_its_error_is_caught(outside):
    program = """
        import contextlib, torch
        with contextlib.suppress(NotImplementedError):
            torch.ops.aten._cslt_compress(torch.ones(64, 64, device="cuda").half())
    """
    result = run(outside, program)
    assert result.returncode == 69 and "aten::_cslt_compress cannot run" in result.stderr, result.stderr


UNDEFINED = """
    import torch
    cache = torch.empty(8, 16, device="cuda")
    cache[torch.tensor([1, 2]).cuda()] = torch.ones(16, device="cuda")
    cache[:, 0] = 0
    rows = cache[torch.tensor([2, {}]).cuda()] * 3
    print(rows.sum().item())
"""
RACE = """
    import torch
    x, side = torch.zeros(8, 8, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        x[:, 0] += 1
    y = x[:, {}] * 2
    torch.cuda.synchronize()
"""


@pytest.mark.parametrize(
    ("program", "kind", "line"),
    [(UNDEFINED, "unwritten-output", 6), (RACE, "stream-race", 6)],
    ids=["undefined", "race"],
)
def test_the_checks_see_exactly_the_elements_that_are_used(outside, program, kind, line):
    bug, fixed = (run(outside, program.format(index), "--check") for index in (0, 1))
    assert bug.returncode == 66 and kind in bug.stderr and f"app.py:{line}" in bug.stderr, bug.stderr
    assert (fixed.returncode, fixed.stderr) == (0, "")


def test_a_trace_has_a_range_for_each_operator(outside):
    assert run(outside, "import torch; torch.ones(3, device='cuda').cos()", "--trace", "trace").returncode == 0
    assert "aten::cos" in outside("cuda-sim", "trace", "export", "trace", "--format", "perfetto").stdout
