import re

import pytest

SUITE = '''
    import subprocess, sys, cupy, pytest

    fill = cupy.RawKernel('extern "C" __global__ void fill(int *x) { x[threadIdx.x] = 1; }', "fill")
    KEPT = []

    def launch(threads):
        """Nothing waits for the kernel."""
        KEPT.append(cupy.empty(32, "i4"))
        fill((1,), (threads,), (KEPT[-1],))

    def test_overrun():
        launch(33)

    def test_clean():
        launch(32)

    def test_the_same_overrun():
        launch(33)

    @pytest.mark.xfail
    def test_overrun_in_an_expected_failure():
        launch(33)
        assert False

    def test_overrun_in_a_child():
        subprocess.run([sys.executable, "-c", "import test_suite; test_suite.launch(33)"])

    @pytest.mark.real_gpu("it measures bandwidth")
    def test_hardware():
        pass
'''
PYTEST = ["python", "-m", "pytest", "-p", "cuda_sim.pytest_plugin", "--strict-markers", "-rA"]
OVERRUNS = {"test_overrun", "test_the_same_overrun", "test_overrun_in_an_expected_failure", "test_overrun_in_a_child"}


def named(outcome, run):
    return set(re.findall(rf"^{outcome} test_suite.py::(\w+)", run.stdout, re.MULTILINE))


@pytest.mark.parametrize(
    "command",
    [
        [*PYTEST, "--cuda-sim-options=--check"],
        [*PYTEST, "--cuda-sim-options=--check", "-n2"],
        ["cuda-sim", "run", "--check", "--", *PYTEST, "--cuda-sim", "-n2"],
    ],
)
def test_a_finding_fails_its_own_test(outside, command):
    run = outside(*command, files={"test_suite.py": SUITE})
    assert (run.returncode, named("FAILED", run), named("PASSED", run)) == (1, OVERRUNS, {"test_clean"}), run.stdout
    assert "write of 4 bytes is 0 bytes past the end of a 128-byte allocation" in run.stdout
    assert "needs a real GPU: it measures bandwidth" in run.stdout


def test_without_check_a_harmless_overrun_passes(outside):
    run = outside(*PYTEST, "--cuda-sim", files={"test_suite.py": SUITE})
    assert run.returncode == 0 and "4 passed, 1 skipped, 1 xfailed" in run.stdout, run.stdout


def test_without_the_option_the_plugin_does_nothing(outside):
    suite = "import pytest\n@pytest.mark.real_gpu\ndef test_hardware(): pass"
    assert named("PASSED", outside(*PYTEST, files={"test_suite.py": suite})) == {"test_hardware"}


def test_a_kernel_that_is_not_simulated_fails_a_test_that_ignores_it(outside):
    suite = """
        import cupy

        def test_endless():
            source = 'extern "C" __global__ void spin(volatile int *x) { while (!*x); }'
            cupy.RawKernel(source, "spin")((1,), (1,), (cupy.zeros(1, "i4"),))
    """
    run = outside(*PYTEST, "--cuda-sim-options=--kernel-timeout 0.1", files={"test_suite.py": suite})
    assert named("FAILED", run) == {"test_endless"} and "--kernel-timeout was reached" in run.stdout
