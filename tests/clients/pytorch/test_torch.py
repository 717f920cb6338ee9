import copy

import pytest
import torch
from torch import nn


def mlp():
    return nn.Sequential(nn.Linear(37, 64), nn.GELU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)), (37,)


def cnn():
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Conv2d(8, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(576, 10)), (3, 16, 16)


def transformer():
    block = nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True)
    return nn.Sequential(block, nn.Flatten(), nn.Linear(12 * 32, 10)), (12, 32)


def losses(model, inputs, labels, device):
    model, inputs, labels = copy.deepcopy(model).to(device), inputs.to(device), labels.to(device)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
    for _ in range(10):
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimiser.step()
        yield loss.item()


@pytest.mark.parametrize("build", [mlp, cnn, transformer])
def test_training_follows_the_cpu(build):
    torch.manual_seed(0)
    model, shape = build()
    inputs, labels = torch.randn(16, *shape), torch.randint(10, (16,))
    expected = list(losses(model, inputs, labels, "cpu"))
    assert expected[-1] < 0.97 * expected[0]
    assert list(losses(model, inputs, labels, "cuda")) == pytest.approx(expected, rel=2e-3, abs=1e-4)


LAYERS = {
    "convolution": lambda: (nn.Conv2d(16, 32, 3, padding=1), (4, 16, 14, 14)),
    "strided": lambda: (nn.Conv2d(3, 16, 7, 2, 3), (2, 3, 32, 32)),
    "pointwise": lambda: (nn.Conv2d(64, 64, 1), (2, 64, 8, 8)),
    "grouped": lambda: (nn.Conv3d(4, 4, 3, groups=2), (2, 4, 6, 6, 6)),
    "transposed": lambda: (nn.ConvTranspose2d(8, 4, 4, 2, 1), (2, 8, 7, 7)),
    "lstm": lambda: (nn.LSTM(16, 32, 2), (5, 3, 16)),
    "attention": lambda: (nn.TransformerEncoderLayer(64, 2, 64, 0, "gelu", batch_first=True), (2, 24, 64)),
}


@pytest.mark.parametrize(("dtype", "error"), [(torch.float16, 5e-3), (torch.bfloat16, 4e-2), (torch.float32, 2e-3)])
@pytest.mark.parametrize("name", LAYERS)
def test_layers_and_their_gradients(name, dtype, error):
    torch.manual_seed(0)
    layer, shape = LAYERS[name]()

    def results(layer, x):
        y = layer(x.requires_grad_())
        y = y[0] if name == "lstm" else y
        y.backward(torch.arange(y.numel()).sin().view(y.shape).to(y))
        return [value.detach().float().cpu() for value in (y, x.grad, next(layer.parameters()).grad)]

    x = torch.randn(shape)
    for found, expected in zip(results(copy.deepcopy(layer).to("cuda", dtype), x.to("cuda", dtype)), results(layer, x)):
        assert (found - expected).abs().max() < error * expected.abs().max()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64])
@pytest.mark.parametrize(("m", "n", "k"), [(67, 129, 31), (128, 256, 64), (1, 300, 77)])
def test_products(dtype, m, n, k):
    """Small integers have exact products and sums in every type."""
    a, b, bias = (torch.randint(-1, 2, shape).float() for shape in [(m, k), (n, k), (n,)])
    on_device = [tensor.to("cuda", dtype) for tensor in (a, b, bias)]
    assert torch.equal((on_device[0] @ on_device[1].T).cpu(), (a @ b.T).to(dtype))
    assert torch.equal(nn.functional.linear(*on_device).cpu(), (a @ b.T + bias).to(dtype))


@pytest.mark.parametrize(
    "operation",
    [
        torch.special.i1e,  # Compiled at run time.
        lambda x: x.sort().values,
        lambda x: x.cumsum(0),
        lambda x: torch.fft.irfft2(torch.fft.rfft2(x[:, 3:]) * 2, (32, 61)),
        lambda x: x.topk(5).indices,
        lambda x: torch.linalg.inv(x @ x.T + torch.eye(len(x), device=x.device)),
        lambda x: nn.functional.scaled_dot_product_attention(*[x.view(1, 2, 16, 64).half()] * 3, is_causal=True),
    ],
)
def test_operations(operation):
    x = torch.randn(32, 64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(operation(x.cuda()).cpu(), operation(x), rtol=2e-3, atol=2e-3)


def test_distilgpt2_generates_the_same_tokens():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    prompt = AutoTokenizer.from_pretrained(name)("The fastest way to test a kernel is", return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(name)
    tokens = [
        model.to(device).generate(**prompt.to(device), max_new_tokens=16, do_sample=False).tolist()
        for device in ["cpu", "cuda"]
    ]
    assert tokens[0] == tokens[1] and len(tokens[0][0]) == prompt.input_ids.shape[1] + 16


def test_without_ptx_for_the_gpu_operators_run_on_the_host_or_are_refused(outside):
    def run(*options):
        program = "import torch; print((torch.ones(4096, device='cuda').half() + 1).sum().item())"
        return outside("cuda-sim", "run", "--gpu", "h100", *options, "--", "python", "-c", program)

    assert run().stdout == "8192.0\n"
    refused = run("--torch-operators", "simulated")
    assert refused.returncode and "cuda-sim: error" in refused.stderr and "PTX" in refused.stderr, refused.stderr
