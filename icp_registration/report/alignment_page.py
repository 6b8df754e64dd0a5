"""The HTML report of one alignment."""

from pathlib import Path

from icp_registration.registration.insight import distances
from icp_registration.report import figures, page
from icp_registration.report.alignment import Alignment


def write_alignment_page(path: Path, alignment: Alignment) -> None:
    """The result needs its trace for the convergence curves."""
    source, reference, result = alignment.source, alignment.reference, alignment.result
    start = "as it was read" if alignment.initial is None else "at the first guess"
    pieces = [
        page.verdict(alignment.verdict(), result.accepted),
        page.facts(alignment.facts()),
        page.heading("Transform from the source into the reference's frame"),
        page.preformatted(alignment.matrix_text()),
        page.heading("Before and after"),
        page.picture(
            figures.before_after(source, reference, result.transform, alignment.initial),
            f"The source {start}, and at the result. Lengths are in the clouds' unit."
            f" At most {figures.MAX_DRAWN:,} points of each cloud are drawn.",
        ),
        page.heading("Distances"),
        page.picture(
            figures.distance_map(
                source.transformed(result.transform).points,
                distances(source, reference, result.transform),
                result.threshold,
            ),
            "From each aligned source point to the nearest reference point, without downsampling."
            " Parts that only the source saw are far even when the pose is right.",
        ),
    ]
    if result.trace:
        caption = "Each iteration. A dotted line marks a change of method or of the points in use."
        curves = page.picture(figures.convergence(result.trace), caption)
        pieces += [page.heading("Convergence"), curves]
    source_name, reference_name = Path(alignment.source_name), Path(alignment.reference_name)
    page.write_page(path, f"Alignment of {source_name.name} to {reference_name.name}", pieces)
