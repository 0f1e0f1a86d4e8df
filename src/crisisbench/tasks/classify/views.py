"""What is said of a run's view, beside its scores."""

from crisisbench.core.projection import out_of_scope
from crisisbench.core.runs import Run
from crisisbench.tasks.words import counted


def view_lines(run: Run) -> list[str]:
    if (view := run.manifest.data.view) is None:
        return []
    line = f"View {view.name}: {', '.join(view.groups)} against no_crisis."
    if view.out_of_scope:
        left_out = out_of_scope(run)
        line += (
            f" Out of scope: {counted(left_out.gold, 'example')}, not scored, and "
            f"{counted(left_out.predictions, 'answer')} to the others, counted as no alert."
        )
    return [line]


def view_fields(run: Run) -> dict[str, object]:
    view = run.manifest.data.view
    return {"view": view and view.name, "out_of_scope": view and out_of_scope(run)._asdict()}
