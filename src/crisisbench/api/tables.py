"""The `tables` command. `table_folder.py` holds the work, which a suite also uses."""

from typing import TYPE_CHECKING, Annotated, Unpack

from crisisbench.api.calls import events, optional_path, scope
from crisisbench.core.errors import InputError
from crisisbench.settings.groups import CheckSettings, flag_for
from crisisbench.settings.option import Option, PathLike

if TYPE_CHECKING:
    from crisisbench.reporting.publishing import TableChanges, TablesCheck


def tables(
    *,
    check: Annotated[bool, Option("Write nothing; exit 1 on drift or an edited run.")] = False,
    download: Annotated[
        bool | None, Option("With --check, fetch data that is missing.", default="download")
    ] = None,
    strict: Annotated[
        bool | None,
        Option("With --check, fail unless every score is recomputed.", default="strict"),
    ] = None,
    declarations: Annotated[
        PathLike | None,
        Option("Your own declarations, in place of the bundled ones.", metavar="DIR"),
    ] = None,
    readme: Annotated[
        PathLike | None,
        Option("Also the ranking between the markers in this Markdown file.", metavar="FILE"),
    ] = None,
    results: Annotated[
        PathLike | None, Option("The results folder.", metavar="DIR", default="results")
    ] = None,
    **settings: Unpack[CheckSettings],
) -> "TableChanges | TablesCheck":
    """Write the tables of a results folder or, with `check`, compare them with its runs."""
    from crisisbench.api.table_folder import check_tables, write_tables
    from crisisbench.catalog.published import own_data
    from crisisbench.store.published import writing_results

    results, declarations = optional_path(results), optional_path(declarations)
    if check:
        checked = check_tables(
            results=results,
            declarations=declarations,
            readme=optional_path(readme),
            download=download is not False,
            strict=strict is not False,
            own=own_data(scope(settings)),
            events=events(),
        )
        for warning in checked.not_recomputed if strict is False else ():
            events().warn(warning)
        return checked
    switches = {"download": download, "strict": strict}
    if given := [*(name for name, value in switches.items() if value is not None), *settings]:
        flag = flag_for(given[0])
        raise InputError(f"{flag} goes with --check. Writing the tables needs no data.")
    with writing_results(results, events().warn):
        written = write_tables(
            results=results, declarations=declarations, readme=optional_path(readme)
        )
    for path in written.stale:
        events().warn(f"No declaration makes {path}. Remove it, or `tables --check` will fail.")
    return written
