import cupy
import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

VALUES = numpy.random.default_rng(0).standard_normal((67, 129))


@pytest.mark.parametrize(("dtype", "tolerance"), [("f2", 2e-3), ("f4", 1e-6), ("f8", 1e-14), ("c8", 1e-6)])
def test_elementwise(dtype, tolerance):
    host = VALUES.astype(dtype)
    assert_allclose((cupy.exp(cupy.asarray(host)) * 2).get(), numpy.exp(host) * 2, rtol=tolerance)


def test_reductions_scans_and_sorts():
    host = (VALUES * 1000).astype("i4")
    device = cupy.asarray(host)
    assert device.sum() == host.sum()
    assert_array_equal(device.argmax(axis=1).get(), host.argmax(axis=1))
    assert_array_equal(device.cumsum().get(), host.cumsum())
    assert_array_equal(cupy.sort(device, axis=None).get(), numpy.sort(host, axis=None))
    assert_array_equal(device[device > 0].get(), host[host > 0])


def test_a_raw_kernel_in_a_captured_graph():
    step = cupy.RawKernel('extern "C" __global__ void step(int *x) { x[threadIdx.x] += threadIdx.x; }', "step")
    step.compile()
    totals, stream = cupy.zeros(40, "i4"), cupy.cuda.Stream()
    with stream:
        stream.begin_capture()
        step((1,), (40,), (totals,))
        graph = stream.end_capture()
        for _ in range(3):
            graph.launch()
    assert_array_equal(totals.get(), 3 * numpy.arange(40))


@pytest.mark.parametrize("gpu", ["t4", "a100", "h100"])
def test_its_prebuilt_kernels_run_on_every_gpu(outside, gpu):
    test = f"{__file__}::test_reductions_scans_and_sorts"
    run = outside("cuda-sim", "run", "--gpu", gpu, "--", "python", "-m", "pytest", "-p", "no:cacheprovider", test)
    assert run.returncode == 0, run.stdout + run.stderr


def test_an_overrun_is_found_with_its_python_and_its_kernel_lines(outside):
    program = """
        import cupy
        fill = cupy.RawKernel('\\nextern "C" __global__ void fill(int *x) { x[threadIdx.x] = 1; }', "fill")
        def größe():
            return cupy.empty(100, "i")
        fill((1,), (101,), (größe(),))
    """
    result = outside("cuda-sim", "run", "--check", "python", "app.py", files={"app.py": program})
    assert result.returncode == 66, result.stderr
    assert "past the end of a 400-byte allocation" in result.stderr
    assert ":2  in fill, block" in result.stderr and "x[threadIdx.x] = 1;" in result.stderr
    assert "app.py:5: fill((1,), (101,)" in result.stderr
    assert "in größe at " in result.stderr and "app.py:4: return cupy.empty" in result.stderr


def test_arrays_and_graphs_are_silent_under_check(outside):
    result = outside("cuda-sim", "run", "--check", "python", "-m", "pytest", __file__, "-k", "sorts or captured")
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_environments_own_sitecustomize_still_runs(outside):
    files = {"sitecustomize.py": "print('mine')"}
    result = outside("cuda-sim", "run", "--check", "python", "-c", "", files=files, PYTHONPATH=".")
    assert result.stdout == "mine\n"
