"""Hatchling's hook: builds the workspace, and lays out what is installed below the prefix (`bin`, `include`, ...)."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

COMMAND = "cuda-sim"
COMPLETIONS = {
    "bash": "share/bash-completion/completions/cuda-sim",
    "fish": "share/fish/vendor_completions.d/cuda-sim.fish",
    "zsh": "share/zsh/site-functions/_cuda-sim",
}


def build(root: Path) -> tuple[Path, list[Path]]:
    """The command and the libraries. These are the other scripts' flags, so that their build is reused."""
    if sys.platform != "linux":
        raise SystemExit("cuda-sim runs only on Linux")
    if shutil.which("cargo") is None:
        raise SystemExit("cuda-sim: cargo is not on the path; install Rust, or install a wheel of cuda-sim")
    cargo = ["cargo", "build", "--locked", "--release", "--workspace", "--message-format=json-render-diagnostics"]
    output = subprocess.run(cargo, cwd=root, check=True, stdout=subprocess.PIPE).stdout
    files = [Path(file) for line in output.splitlines() for file in json.loads(line).get("filenames", [])]
    [command] = (file for file in files if file.name == COMMAND)
    return command, [file for file in files if file.match("libcuda_sim*.so")]


def lay_out(root: Path, version: str, prefix: Path) -> None:
    def place(path: str) -> Path:
        (prefix / path).parent.mkdir(parents=True, exist_ok=True)
        return prefix / path

    command, libraries = build(root)
    binaries = {command: f"bin/{COMMAND}"} | {library: f"libexec/cuda-sim/{library.name}" for library in libraries}
    for binary, path in binaries.items():
        subprocess.run(["strip", "--strip-debug", "-o", place(path), binary], check=True)
    shutil.copy(root / "include/cuda_sim.h", place("include/cuda_sim.h"))
    for file in (root / "tools/packaging/cmake").iterdir():
        place(f"share/cmake/CudaSim/{file.name}").write_bytes(file.read_bytes().replace(b"@VERSION@", version.encode()))
    for shell, path in COMPLETIONS.items():
        place(path).write_bytes(subprocess.check_output([command, "completions", shell]))


class Hook(BuildHookInterface):  # type: ignore[type-arg]  # Its parameters differ between releases.
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._staging = tempfile.TemporaryDirectory()
        prefix = Path(self._staging.name)
        lay_out(Path(self.root), self.metadata.version, prefix)
        build_data["shared_scripts"] = {str(prefix / "bin"): "/"}
        build_data["shared_data"] = {str(folder): folder.name for folder in prefix.iterdir() if folder.name != "bin"}
        # Any Python will do, on this system. `scripts/package` works out which other systems will.
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._staging.cleanup()
