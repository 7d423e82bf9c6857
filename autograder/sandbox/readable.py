"""What student code may read: Python, the allowed packages, and a few of the system's files.

A whole folder such as site-packages is never allowed, because a course, or the kit's own bundled
answers, can lie inside it.
"""

import importlib.util
import os
import shutil
import stat
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from autograder.layout import KIT, SHIPPED
from autograder.model.assignment import ANY_PACKAGE
from autograder.model.errors import KitError
from autograder.runner.refusals import SYSTEM_LIBRARIES, system_paths

_PYTEST = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "colorama")
"""The modules that pytest needs in order to run tests beside the student's code."""
_WHEEL_LIBRARIES = ("c", "m", "dl", "rt", "util", "pthread", "z", "gcc_s", "stdc++", "gomp")
"""The system libraries that a wheel may rely on. It carries any others with it."""


def import_path(packages: Sequence[str]) -> dict[str, list[str]]:
    """Return the folders that a sandbox imports packages from, and the packages in each."""
    folders: dict[str, list[str]] = {}
    for path in [KIT, *_package_paths(tuple(packages))]:
        folders.setdefault(str(path.parent), []).append(path.name.partition(".")[0])
    return folders


def readable_paths(packages: Sequence[str]) -> list[str]:
    """List every file and folder that a sandbox may read, apart from the assignment's own."""
    library = Path(os.__file__).parent
    paths = [
        path
        for path in library.iterdir()
        if path.stem in sys.stdlib_module_names - {"idlelib", "ensurepip"}
        or path.name.startswith(("__pycache__", "_sysconfigdata"))
    ]
    paths += [library / "lib-dynload", Path(sysconfig.get_config_var("DESTSHARED") or "-")]
    paths += _package_paths(tuple(packages))
    # Students have these parts of the kit already. The rest of it can hold the bundled answers.
    paths += [KIT / part for part in SHIPPED]
    paths += map(Path, system_paths())
    # A conda package keeps its shared libraries beside those of every other.
    paths += Path(sys.base_prefix, "lib").glob("*.so*")
    return [str(path) for path in dict.fromkeys(paths) if path.exists()]


@cache
def _package_paths(packages: tuple[str, ...]) -> list[Path]:
    """List the top-level files and folders of pytest, these packages and their requirements."""
    named = [package for package in packages if package != ANY_PACKAGE]
    for package in named:
        if importlib.util.find_spec(package) is None:
            raise KitError(
                f"The assignment allows the package {package}, which is not installed here. "
                f"Install it for {sys.executable}."
            )
    paths: list[Path] = []
    for spec in filter(None, map(importlib.util.find_spec, [*named, *_PYTEST])):
        paths += map(Path, spec.submodule_search_locations or [spec.origin or ""])
    if ANY_PACKAGE in packages:
        distributions = list(filter(_is_published, metadata.distributions()))
    else:
        distributions = _with_requirements([package for package in named if package != "numpy"])
    for distribution in distributions:
        paths += _top_level_paths(distribution)
    return list(dict.fromkeys(paths))


def _is_published(distribution: metadata.Distribution) -> bool:
    """Whether a package came from an index such as PyPI. A local or git one may hold answers."""
    # conda's packages have a direct_url.json too, although they are published.
    from_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
    return from_conda or distribution.read_text("direct_url.json") is None


def _with_requirements(packages: Sequence[str]) -> list[metadata.Distribution]:
    """List the distributions that provide these import names, and all that those require."""
    if not packages:
        return []
    from packaging.requirements import Requirement

    owners = metadata.packages_distributions()
    waiting = [name for package in packages for name in owners.get(package, ())]
    found: dict[str, metadata.Distribution] = {}
    while waiting:
        name = waiting.pop()
        if name in found:
            continue
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.distribution(name)
            for requirement in map(Requirement, found[name].requires or ()):
                if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
                    waiting.append(requirement.name)
    return list(found.values())


def _top_level_paths(distribution: metadata.Distribution) -> list[Path]:
    # `distribution.files` takes seconds for a large package, so we read RECORD where there is one.
    record = distribution.read_text("RECORD")
    files = record.splitlines() if record else map(str, distribution.files or ())
    tops = {file.partition("/")[0].partition(",")[0].strip('"') for file in files}
    tops -= {"", "..", "__pycache__", KIT.name}
    return [Path(str(distribution.locate_file(top))) for top in sorted(tops)]


def build_jail(jail: Path, paths: Iterable[str]) -> None:
    """Make a read-only folder for `chroot` that holds only `paths`, each in its usual place."""
    for path in map(Path, paths):
        target = jail / path.relative_to(path.anchor)
        target.parent.mkdir(parents=True, exist_ok=True)
        if str(path) in SYSTEM_LIBRARIES:
            # Take only the libraries that wheels need, since the whole folder can be gigabytes.
            target.mkdir(exist_ok=True)
            for name in _WHEEL_LIBRARIES:
                for library in path.glob(f"lib{name}.so.?"):
                    _link_or_copy(str(library), str(target / library.name))
        elif path.is_dir():
            shutil.copytree(
                path,
                target,
                copy_function=_link_or_copy,
                dirs_exist_ok=True,
                ignore_dangling_symlinks=True,
            )
        else:
            _link_or_copy(str(path), str(target))
    null = jail / os.devnull.lstrip("/")
    null.parent.mkdir(exist_ok=True)
    # Some containers forbid creating a device such as /dev/null.
    with suppress(OSError):
        os.mknod(null, stat.S_IFCHR, Path(os.devnull).stat().st_rdev)
        null.chmod(0o666)
    for folder, _, _ in os.walk(jail):
        Path(folder).chmod(0o555)


def _link_or_copy(source: str, target: str) -> None:
    """Put a file in the jail, as a hard link where that is safe, and otherwise as a copy."""
    original, copy = Path(source).resolve(), Path(target)
    if copy.exists():
        return
    status = original.stat()
    # A link is the file itself, so the user `nobody` must be able to read it but not to change it.
    others_may_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if status.st_uid == 0 and status.st_mode & stat.S_IROTH and not others_may_write:
        # A link cannot cross file systems.
        with suppress(OSError):
            copy.hardlink_to(original)
            return
    # `copy2` keeps the modification time. Without that, Python would ignore the .pyc files.
    shutil.copy2(original, copy)
    copy.chmod(0o444)
