"""The arguments that commands share."""

from typing import Annotated

import typer

Name = Annotated[str, typer.Argument(help="The assignment: a folder in assignments/.")]
NameOrAll = Annotated[str | None, typer.Argument(help="The assignment. All of them, if left out.")]
NewName = Annotated[str, typer.Argument(help="Letters, digits and _, as in hw1.")]
