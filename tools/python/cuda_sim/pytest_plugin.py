"""`pytest --cuda-sim` runs tests on the simulator, and a finding fails the test that caused it."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Generator

import pytest

from . import _library

_MARKER = "real_gpu"
_JOURNAL = "CUDA_SIM_JOURNAL"
# The id of the `cuda-sim run` that a restart became, and its options.
_RESTARTED = "CUDA_SIM_PYTEST_RESTARTED"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cuda-sim")
    group.addoption("--cuda-sim", action="store_true", help="run the tests on cuda-sim's simulated GPU")
    group.addoption(
        "--cuda-sim-options",
        default="",
        metavar="OPTIONS",
        help="options of `cuda-sim run`, as in --cuda-sim-options='--check --gpu h100'; implies --cuda-sim",
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """Runs before output is captured, and before a `conftest.py` can use CUDA."""
    given = early_config.known_args_namespace
    library = _library.loaded()
    parent, _, applied = os.environ.get(_RESTARTED, "").partition(" ")
    if library is None and parent == str(os.getppid()):
        raise pytest.UsageError("--cuda-sim: `cuda-sim run` could not preload its library into Python")
    lacks_simulator = library is None and (given.cuda_sim or given.cuda_sim_options)
    if lacks_simulator or given.cuda_sim_options not in ("", applied):
        _restart(early_config, given.cuda_sim_options)
    if library is not None:
        early_config.pluginmanager.register(_Watcher(early_config, library))
    return (yield)


def _restart(config: pytest.Config, options: str) -> None:
    """A library can be preloaded only as a process starts."""
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path()]
    command = shutil.which("cuda-sim", path=os.pathsep.join(folders))
    if command is None:
        raise pytest.UsageError("--cuda-sim: the command `cuda-sim` is not on the path")
    try:
        words = shlex.split(options)
    except ValueError as error:
        raise pytest.UsageError(f"--cuda-sim-options: {error}") from None
    arguments = list(config.invocation_params.args)
    if arguments != sys.argv[1:]:
        raise pytest.UsageError("--cuda-sim cannot restart a call of pytest.main(); use `cuda-sim run -- PROGRAM`")
    sys.stdout.flush()
    environment = {**os.environ, _RESTARTED: f"{os.getpid()} {options}"}
    os.execve(command, [command, "run", *words, "--", sys.executable, *sys.orig_argv[1:]], environment)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_MARKER}(reason): needs real hardware, and is skipped on cuda-sim")


class _Watcher:
    """The hooks for a simulated run. The library, here and in child processes, writes each problem to a journal."""

    def __init__(self, config: pytest.Config, library: _library.Library) -> None:
        self._library = library
        self._faulted_in: str | None = None
        self._journal = tempfile.NamedTemporaryFile(prefix="cuda-sim-journal-", buffering=0)
        variables = pytest.MonkeyPatch()
        variables.setenv(_JOURNAL, self._journal.name)
        config.add_cleanup(variables.undo)
        config.add_cleanup(self._journal.close)

    def _take_problems(self, during: str) -> str:
        if self._library.settle() == 0:
            self._faulted_in = None
        elif self._faulted_in is None:
            self._faulted_in = during
        self._journal.seek(0)
        records = self._journal.read().decode(errors="replace").split("\0")
        self._journal.truncate(0)
        return "\n".join(f"cuda-sim: error: {record}" for record in records if record)

    def pytest_report_header(self) -> str:
        checks = os.environ.get("CUDA_SIM_CHECK") or "0"
        return f"cuda-sim: the GPU is simulated, {'without' if checks == '0' else 'with'} --check"

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            if marker := item.get_closest_marker(_MARKER):
                reasons = ["needs a real GPU", *marker.args, *marker.kwargs.values()]
                item.add_marker(pytest.mark.skip(reason=": ".join(map(str, reasons))))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        _fail(report, self._take_problems(collector.nodeid))
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        _fail(report, self._take_problems(item.nodeid))
        if report.failed and self._faulted_in not in (None, item.nodeid):
            note = f"A kernel faulted in {self._faulted_in}. As on a GPU, CUDA calls have failed since then."
            report.sections.append(("cuda-sim", note))
        return report


def _fail(report: pytest.TestReport | pytest.CollectReport, problems: str) -> None:
    """Even a test that skips, or is expected to fail, fails by them."""
    if problems and report.failed:
        report.sections.append(("cuda-sim", problems))
    elif problems:
        report.outcome, report.longrepr = "failed", problems
        vars(report).pop("wasxfail", None)
