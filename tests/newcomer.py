"""A user who is not root, with a copy of the source and nothing of this checkout's builds."""

import contextlib
import os
import pwd
import shutil
import sys
import tempfile
from pathlib import Path

from product import BUILD, BUILD_PATIENCE_S, CLEAN, ROOT, run, strict_json

# Root's own Python may be in a folder that is closed to other users.
PYTHON = Path("/usr/bin/python3" if os.geteuid() == 0 else sys.executable).resolve()
EXAMPLE = "source/docs/examples/pipeline.py"


class Newcomer:
    def __init__(self, home):
        self.home = home
        self.python = PYTHON
        path = [part for part in CLEAN["PATH"].split(":") if Path(part) != BUILD / "tools"]
        self.environment = {**CLEAN, "HOME": str(home), "PATH": ":".join(path)}
        self.identity = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
        # The copy is a repository, so that an sdist holds what is not yet committed here too.
        leave_out = shutil.ignore_patterns("build", "dist", ".git", ".*_cache", "__pycache__")
        shutil.copytree(ROOT, home / "source", ignore=leave_out)
        run("chown", "-R", f"--reference={home}", home)
        git = ["git", "-C", "source", "-c", "user.name=a", "-c", "user.email=a@example.com"]
        for words in (["init"], ["add", "."], ["commit", "--message=Copy"]):
            self.run(*git, *words)

    def run(self, *words, status=0, **variables):
        environment = {**self.environment, **variables}
        options = {"env": environment, "timeout": BUILD_PATIENCE_S, **self.identity}
        return run(*words, status=status, **options).stdout

    def start(self, start, *words):
        """Through the fixture `start`, which ends it."""
        return start(*words, env=self.environment, **self.identity)

    def pip(self, *words):
        """One pip serves every environment, because installing it is slow."""
        if not Path("builder").exists():
            self.run(self.python, "-m", "venv", "builder")
        self.run("builder/bin/pip", *words)

    def make_sdist(self):
        self.pip("install", "build")
        self.run("builder/bin/pyproject-build", "--sdist", "--outdir=.", "source")
        (sdist,) = self.home.glob("*.tar.gz")
        return sdist

    def install(self, folder, requirement):
        self.run(self.python, "-m", "venv", "--without-pip", folder)
        self.pip(f"--python={folder}/bin/python", "install", requirement)

    def record_and_report(self, folder, python=None):
        program, python = f"{folder}/bin/hoptrace", python or f"{folder}/bin/python"
        trace = f"{folder}/trace.db"
        self.run(program, "record", "-o", trace, python, EXAMPLE)
        report = strict_json(self.run(program, "report", trace, "--format=json"))
        assert report["end_to_end"]["count"] == 60
        script = f"import hoptrace; print(len(hoptrace.open('{trace}').requests()))"
        assert self.run(python, "-c", script) == "60\n"


def repair(wheel):
    run(sys.executable, ROOT / "tools/wheel/repair.py", wheel, wheel.parent / "repaired")
    (repaired,) = wheel.parent.glob("repaired/*manylinux*.whl")
    return repaired


@contextlib.contextmanager
def arrive(monkeypatch):
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="hoptrace-newcomer-") as home:
        monkeypatch.chdir(home)
        yield Newcomer(Path(home))
