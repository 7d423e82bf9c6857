"""What student code may read: the standard library and the allowed packages, and nothing else.

Whole folders such as site-packages are never listed, because a course, or the kit's own bundled
answers, can lie inside them.
"""

import importlib.util
import os
import shutil
import stat
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from autograder.model.errors import KitError
from autograder.runner.surroundings import UNAVAILABLE_MODULES


def import_path(packages: Sequence[str]) -> dict[str, list[str]]:
    """The folders that a sandbox imports packages from, and the packages in each."""
    folders: dict[str, list[str]] = {}
    for path in [Path(__file__).parent.parent, *_package_paths(packages)]:
        folders.setdefault(str(path.parent), []).append(path.name.partition(".")[0])
    return folders


def readable_paths(packages: Sequence[str]) -> list[str]:
    library = Path(os.__file__).parent
    modules = [
        path
        for path in library.iterdir()
        if path.stem in sys.stdlib_module_names - UNAVAILABLE_MODULES
        or path.name.startswith(("__pycache__", "_sysconfigdata"))
    ]
    extensions = [library / "lib-dynload", Path(sysconfig.get_config_var("DESTSHARED") or "-")]
    # A conda package keeps its shared libraries beside those of every other.
    shared = Path(sys.prefix, "lib").glob("*.so*") if len(packages) > 1 else ()
    paths = [*modules, *extensions, *shared, *_package_paths(packages)]
    return [str(path) for path in dict.fromkeys(paths) if path.exists()]


def _package_paths(packages: Sequence[str]) -> list[Path]:
    paths: list[Path] = []
    for package in packages:
        if (spec := importlib.util.find_spec(package)) is None:
            raise KitError(
                f"The assignment allows the package {package}, which is not installed here. "
                f"Install it for {sys.executable}."
            )
        paths += map(Path, spec.submodule_search_locations or [spec.origin or ""])
    if others := [package for package in packages if package != "numpy"]:
        owners = metadata.packages_distributions()
        paths += _installed_with(name for package in others for name in owners.get(package, ()))
    return list(dict.fromkeys(paths))


def _installed_with(distributions: Iterable[str]) -> list[Path]:
    """The top-level files and folders of these distributions, and of all that they require."""
    from packaging.requirements import Requirement

    waiting, seen, paths = list(distributions), set(), []
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        try:
            distribution = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            continue
        tops = {file.parts[0] for file in distribution.files or ()}
        tops -= {"..", "__pycache__", "autograder"}
        paths += [Path(str(distribution.locate_file(top))) for top in sorted(tops)]
        for requirement in map(Requirement, distribution.requires or ()):
            if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
                waiting.append(requirement.name)
    return paths


def build_jail(jail: Path, paths: Iterable[str]) -> None:
    """Make a root folder that holds only `paths`, each in its usual place, for anyone to read."""
    for path in map(Path, paths):
        place = jail / path.relative_to(path.anchor)
        place.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.copytree(
                path, place, copy_function=_share, dirs_exist_ok=True, ignore_dangling_symlinks=True
            )
        else:
            _share(str(path), str(place))
    (null := jail / os.devnull.lstrip("/")).parent.mkdir(exist_ok=True)
    # Some containers may not make devices.
    with suppress(OSError):
        os.mknod(null, stat.S_IFCHR, Path(os.devnull).stat().st_rdev)
        null.chmod(0o666)
    for folder, _, _ in os.walk(jail):
        Path(folder).chmod(0o555)


def _share(source: str, target: str) -> None:
    original, copy = Path(source).resolve(), Path(target)
    if copy.exists():
        return
    status = original.stat()
    # A link is the file itself, so it must be one that the other user cannot change.
    if status.st_uid == 0 and status.st_mode & 0o026 == stat.S_IROTH:
        # A link cannot cross file systems.
        with suppress(OSError):
            copy.hardlink_to(original)
            return
    # Compiled modules are only used while their source keeps its date.
    shutil.copy2(original, copy)
    copy.chmod(0o444)
