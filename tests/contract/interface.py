"""The commands' flags and the functions' keywords."""

import inspect
from typing import get_args, get_type_hints

import typer.main

import crisisbench
from tests.command import app


def commands():
    """Each command's parameters, by its name."""
    group = typer.main.get_command(app)
    return {name: command.params for name, command in group.commands.items()}


def flags(parameters):
    """Every spelling of every option, and what follows it."""
    return {
        spelling: "nothing" if option.is_flag else "values" if option.multiple else "value"
        for option in parameters
        if option.param_type_name == "option"
        for spelling in (*option.opts, *option.secondary_opts)
    }


def positions(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]


def keywords(function):
    """Its named parameters, and the keys of its `**settings: Unpack[...]`."""
    names = set()
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            annotation = parameter.annotation
            if isinstance(annotation, str):
                annotation = get_type_hints(function)[parameter.name]
            for typed_dict in get_args(annotation):
                names |= typed_dict.__required_keys__ | typed_dict.__optional_keys__
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            names.add(parameter.name)
    return names


def functions():
    exported = {name: getattr(crisisbench, name) for name in crisisbench.__all__}
    return {name: value for name, value in exported.items() if inspect.isfunction(value)}
