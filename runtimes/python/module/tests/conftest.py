"""Tests the module that is inside the binary $VMSCOPE, with the Zexus of this interpreter."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

VMSCOPE = os.path.abspath(os.environ["VMSCOPE"])

_module_folder = tempfile.TemporaryDirectory()
subprocess.run([VMSCOPE, "install", "python", _module_folder.name], check=True, capture_output=True)
sys.path.insert(0, _module_folder.name)


class Command:
    """The `vmscope` command, in an empty folder."""

    module_folder = _module_folder.name
    zx = str(Path(sys.executable).with_name("zx"))

    def __init__(self, folder):
        self.folder = folder

    def run(self, *command, **environment):
        environment = {**os.environ, "HOME": str(self.folder), **environment}
        return subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )

    def record(self, *arguments, **environment):
        return self.run(VMSCOPE, "record", "-q", "-o", "out.vmscope", *arguments, **environment)

    def report(self, file="out.vmscope", format="json"):
        done = self.run(VMSCOPE, "report", str(file), "-f", format)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if format == "json" else done.stdout


@pytest.fixture
def cli(tmp_path):
    return Command(tmp_path)
