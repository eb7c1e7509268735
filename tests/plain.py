"""An interpreter that has only some packages, and what they require."""

import sys
from importlib.metadata import distribution

from packaging.requirements import Requirement


def python_with(folder, *names):
    """The command that starts it. `-I -S` leaves out every package but those linked into `folder`."""
    folder.mkdir()
    waiting, seen = list(names), set()
    while waiting:
        if (package := distribution(waiting.pop())).name not in seen:
            seen.add(package.name)
            required = map(Requirement, package.requires or [])
            waiting += [one.name for one in required if not one.marker or one.marker.evaluate({"extra": ""})]
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (folder / top).exists():
                    (folder / top).symlink_to(package.locate_file(top))
    return [sys.executable, "-I", "-S", "-c", f"import sys; sys.path.append({str(folder)!r}); exec(sys.argv[1])"]
