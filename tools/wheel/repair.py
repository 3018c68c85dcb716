"""Makes a wheel that carries the libraries it links, with auditwheel.

usage: repair.py WHEEL FOLDER
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Of the libraries that are carried, only this one asks for its notice to go with it.
NOTICE = Path("/usr/share/doc/liburing-dev/copyright")


def run(*words: str | Path) -> None:
    done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def main(wheel: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run("wheel", "unpack", "--dest", scratch, wheel)
        (tree,) = Path(scratch).iterdir()
        # auditwheel would put a launcher of its own here, which leaves SIGPIPE ignored and
        # does not find the program after `pip install --user`.
        (program,) = tree.glob("*.data/scripts/hoptrace")
        shutil.copyfile(Path(__file__).with_name("launcher.py"), program)
        if NOTICE.exists():
            shutil.copyfile(NOTICE, next(tree.glob("*.dist-info")) / "LICENSE.liburing")
        else:
            print(f"warning: no {NOTICE}; add liburing's licence to publish", file=sys.stderr)
        run("wheel", "pack", "--dest-dir", scratch, tree)
        run("auditwheel", "repair", "--wheel-dir", folder, *Path(scratch).glob("*.whl"))


if __name__ == "__main__":
    main(*sys.argv[1:])
