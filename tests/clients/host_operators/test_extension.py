from pathlib import Path

import pytest

PROGRAM = f"""
    import sys, torch
    from torch.utils.cpp_extension import CUDA_HOME, load
    load("ours_%d" % torch.cuda.get_device_capability()[0], [{str(Path(__file__).with_name("extension.cu"))!r}], is_python_module=False,
         extra_ldflags=["-Wl,-rpath,%s/lib" % CUDA_HOME])
    print(torch.ops.ours.sum_of_squares(torch.arange(100.0, device="cuda"), int(sys.argv[1]), sys.argv[2] == "own").item())
"""


@pytest.mark.parametrize("gpu", ["rtx5090", "h100"])
def test_an_extension_is_right_and_its_bugs_are_found(outside, gpu):
    def run(*arguments):
        return outside(
            "cuda-sim", "run", "--gpu", gpu, "--check", "python", "app.py", *arguments, files={"app.py": PROGRAM}
        )

    right = run("0", "current")
    assert (right.returncode, right.stdout) == (0, f"{sum(n * n for n in range(101))}.0\n"), right.stderr
    for arguments, kind in [(("1", "current"), "out-of-bounds"), (("0", "own"), "stream-race")]:
        wrong = run(*arguments)
        assert wrong.returncode and kind in wrong.stderr and "extension.cu:9" in wrong.stderr, wrong.stderr
