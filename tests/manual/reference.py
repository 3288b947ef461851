"""Prints docs/commands.md, from the commands' own help."""

import typer

from segacil_ext.cli import app

INTRODUCTION = """\
# Commands

Every command and flag, as `segacil COMMAND --help` gives them. A command that fails prints one line
that names the cause, and ends with exit status 1.
"""


def row(parameter) -> str:
    names = " / ".join(f"`{name}`" for name in (*parameter.opts, *parameter.secondary_opts))
    default = parameter.show_default if isinstance(parameter.show_default, str) else ""
    if parameter.required:
        default = "required"
    elif parameter.show_default is True and parameter.default not in (None, False):
        default = "on" if parameter.default is True else str(parameter.default)
    if parameter.param_type_name == "argument":
        names = f"`{parameter.name.upper()}{'...' * (parameter.nargs < 0)}`"
    return f"| {names} | {default} | {parameter.help or ''} |"


def page() -> str:
    parts = [INTRODUCTION]
    for name, command in typer.main.get_command(app).commands.items():
        rows = ["| | Default | |", "| --- | --- | --- |", *map(row, command.params)]
        parts.append(f"## {name}\n\n{command.help}\n\n" + "\n".join(rows) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
