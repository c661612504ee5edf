"""Built-in examples. Each module here has the text of a `STUDY`, and can `write` its data."""

import ast
import filecmp
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

from sympatry.core.errors import InputError, require_choice
from sympatry.core.files import PathLike


def names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def about() -> dict[str, str]:
    """What each example shows: its module's docstring, read without the wait of importing it."""
    files = {name: Path(__file__).with_name(f"{name.replace('-', '_')}.py") for name in names()}
    trees = {name: ast.parse(file.read_bytes()) for name, file in files.items()}
    return {name: ast.get_docstring(tree) or "" for name, tree in trees.items()}


def write_example(name: str, folder: PathLike) -> Path:
    """Write an example's files, replacing none, and give the path of its study."""
    require_choice("example", name, names())
    target = Path(folder)
    if target.is_file():
        raise InputError(f"{target} is a file. Choose a folder for the example.")
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".sympatry-", dir=target) as scratch:
        example = import_module(f"{__name__}.{name.replace('-', '_')}")
        example.write(Path(scratch))
        Path(scratch, "study.toml").write_text(example.STUDY, encoding="utf-8")
        moves = {
            path: target / path.relative_to(scratch)
            for path in Path(scratch).rglob("*")
            if path.is_file()
        }
        for new, old in moves.items():
            if old.exists() and not filecmp.cmp(new, old, shallow=False):
                raise InputError(
                    f"{old} differs from the example's, and would be lost. Run your own study with "
                    "`sympatry run`, or choose another --dir."
                )
        for new, old in moves.items():
            if not old.exists():
                old.parent.mkdir(parents=True, exist_ok=True)
                new.replace(old)
    return target / "study.toml"
