import pytest

RECORD_STREAM = """
    import sys, torch
    side, x = torch.cuda.Stream(), torch.ones(4096, device="cuda")
    host = torch.empty(4096, pin_memory=True)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        host.copy_(x, non_blocking=True)
    if sys.argv[1] == "fixed":
        x.record_stream(side)
    del x
    torch.cuda.synchronize()
    assert (host == 1).all()
"""

PINNED_SOURCE = """
    import sys, torch
    host = torch.zeros(4096, pin_memory=True)
    for step in range(2):
        host.fill_(step)
        device = host.to("cuda", non_blocking=True) + 1
        if sys.argv[1] == "fixed":
            torch.cuda.synchronize()
"""

GRAPH = """
    import torch
    x, graph = torch.ones(256, device="cuda"), torch.cuda.CUDAGraph()
    (x * 2 + 1).sum()
    with torch.cuda.graph(graph):
        y = (x * 2 + 1).sum()
    for value in range(3):
        x.fill_(value)
        graph.replay()
        assert y.item() == 256 * (2 * value + 1)
"""

FAULT = """
    import torch
    def test_bad_index():
        torch.ones(4).cuda()[torch.tensor([9]).cuda()].cpu()
    def test_on_the_cpu():
        assert torch.ones(2).sum() == 2
"""


def check(outside, program, *arguments):
    return outside("cuda-sim", "run", "--check", "python", *arguments, files={"app.py": program})


@pytest.mark.parametrize(
    ("program", "words"),
    [(RECORD_STREAM, ["use-after-free", "app.py:6", "app.py:9: del x"]), (PINNED_SOURCE, ["host-race", "app.py:4"])],
    ids=["record_stream", "pinned_source"],
)
def test_a_bug_is_found_and_its_twin_is_silent(outside, program, words):
    bug, fixed = (check(outside, program, "app.py", twin) for twin in ["bug", "fixed"])
    assert bug.returncode == 66 and all(word in bug.stderr for word in words), bug.stderr
    assert (fixed.returncode, fixed.stderr) == (0, "")


def test_a_graph_has_no_finding(outside):
    result = check(outside, GRAPH, "app.py")
    # At exit, PyTorch's allocator has a warning of its own about the graph's tensors.
    assert result.returncode == 0 and "cuda-sim:" not in result.stderr, result.stderr


def test_a_device_assert_fails_only_its_own_test(outside):
    result = check(outside, FAULT, "-m", "pytest", "app.py")
    assert result.returncode == 1 and "1 failed, 1 passed" in result.stdout, result.stdout + result.stderr
