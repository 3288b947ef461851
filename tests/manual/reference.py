"""Prints docs/commands.md, from the commands' own help."""

import typer

from segacil_ext.cli import app

INTRODUCTION = """\
# Commands

As `segacil COMMAND --help` gives them, with each default in brackets.
A flag that repeats is explained once.
"""


def name_of(parameter) -> str:
    if parameter.param_type_name == "argument":
        return f"`{parameter.name.upper()}{'...' * (parameter.nargs < 0)}`"
    return "/".join(f"`{name}`" for name in (*parameter.opts, *parameter.secondary_opts))


def meaning_of(parameter) -> str:
    default = parameter.show_default if isinstance(parameter.show_default, str) else ""
    if parameter.show_default is True and parameter.default not in (None, False):
        default = "on" if parameter.default is True else str(parameter.default)
    return (parameter.help or "") + f" ({default})" * bool(default)


def page() -> str:
    parts, told = [INTRODUCTION], set()
    for name, command in typer.main.get_command(app).commands.items():
        own = [(name_of(one), meaning_of(one)) for one in command.params]
        again = ", ".join(flag for flag, meaning in own if (flag, meaning) in told)
        lines = [f"- {flag}: {meaning}\n" for flag, meaning in own if (flag, meaning) not in told]
        lines += [f"- As above: {again}\n"] * bool(again)
        parts.append(f"## {name}\n\n{command.help}\n\n{''.join(lines)}")
        told.update(own)
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
