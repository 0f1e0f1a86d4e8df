"""Boards: single runs, ranked within their track. `leaderboard --json` keeps them for scripts."""

from collections import defaultdict
from collections.abc import Sequence

from crisisbench.catalog.scores import calibration_of
from crisisbench.core.notices import facts_of, has_notice
from crisisbench.core.scores import Estimate
from crisisbench.reporting.boards import Board, Entry, board_data
from crisisbench.tasks.grade.tables import calibration_notes
from crisisbench.tasks.notices import rebuilt_notes
from crisisbench.tasks.registry import reporter_of
from crisisbench.tasks.tracks import Track
from crisisbench.tasks.words import counted
from crisisbench.workflows.leaderboard.candidates import track_beside
from crisisbench.workflows.leaderboard.selection import RunGroup, ScoredRun
from crisisbench.workflows.leaderboard.ties import Place


def boards_of(groups: Sequence[RunGroup]) -> list[Board]:
    boards = []
    for group in groups:
        tracks: dict[Track, list[ScoredRun]] = defaultdict(list)
        for run in group.runs:
            tracks[track_beside(run.manifest, group.manifest)].append(run)
        ordered = sorted(tracks, key=lambda track: track.order)
        boards += [_board(group, track, tracks[track]) for track in ordered]
    return boards


def _board(group: RunGroup, track: Track, runs: Sequence[ScoredRun]) -> Board:
    def estimate(run: ScoredRun) -> Estimate:
        found = run.scores.estimate(group.metric.name)
        assert found
        return found

    runs = sorted(
        runs, key=lambda run: (group.metric.sort_key(estimate(run).value), run.manifest.name)
    )
    places, reasons = group.tests.places([[run.opened] for run in runs], list(map(estimate, runs)))
    entries = tuple(map(_entry, runs, places))
    notes = rebuilt_notes(runs[0].manifest.data)
    if any(entry.tie_test == "paired" for entry in entries):
        notes.append("Ties with the best: a paired test against it, Holm-corrected, at 5%.")
    if untested := sum(entry.tie_test == "overlap" for entry in entries):
        notes.append(
            f"Not tested against the best: {counted(untested, 'run')}, because "
            f"{'; '.join(reasons)}. A tie there means only that the 95% intervals overlap."
        )
    manifests = [run.manifest for run in runs]
    notes += reporter_of(manifests[0]).board_notes(manifests)
    if manifests[0].judges:
        notes += calibration_notes(entry.calibration for entry in entries)
    notes += sorted({entry.credit for entry in entries if entry.credit})
    return Board(
        data=board_data(group.manifest),
        track=track,
        metric=group.metric.name,
        columns=group.columns(runs[0].scores),
        entries=entries,
        reported=group.reported,
        notes=tuple(notes),
        manifest=manifests[0],
    )


def _entry(run: ScoredRun, place: Place) -> Entry:
    spending = run.manifest.spending
    return Entry(
        run=run.manifest.id,
        name=run.manifest.name,
        scores=run.scores,
        **place._asdict(),
        non_answers=run.scores.non_answers,
        cost=spending.most_cost if spending else None,
        provider=run.manifest.provider,
        made_gold=has_notice(run.opened.notices, "made_gold"),
        warnings=tuple(facts_of(run.opened.notices, "warning")),
        departures=tuple(facts_of(run.opened.notices, "departure")),
        published=run.opened.published is not None,
        credit=run.credit,
        calibration=calibration_of(run.opened, download=False),
    )
