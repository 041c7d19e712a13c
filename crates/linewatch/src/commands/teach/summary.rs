//! The report, for people.

use std::path::Path;

use linewatch_core::anomaly::LIMIT;
use linewatch_core::tiling::Tiling;
use linewatch_teach::{ADVISED_PARTS, Report, Scored};

/// The most pictures that one list names.
const LISTED: usize = 10;

/// `tiling` is what the camera must be given, or `None` if the model judges objects.
pub fn text(report: &Report, out: &Path, tiling: Option<Tiling>) -> String {
    let Report { backbone, size: [width, height], parts, patches, memory, good, odd, defects, .. } = report;
    let mut rows = vec![
        ("model", format!("{}: {backbone} at {width}x{height}", out.display())),
        ("taught", format!("{} pictures of {parts} parts; {memory} of {patches} patches kept", good.len())),
        ("good", format!("{}, each against the other parts; {} rejected", spread(good), rejected(good))),
    ];
    if !odd.is_empty() {
        let advice = if report.odd_dropped { "These were left out" } else { "Remove any that is not good" };
        rows.push(("odd", format!("{}. {advice}", list(odd.iter().cloned()))));
    }
    if !defects.is_empty() {
        rows.push(("defects", format!("{}; {} of {} caught", spread(defects), rejected(defects), defects.len())));
    }
    if rejected(defects) < defects.len() {
        let missed = defects.iter().filter(|it| it.ok).map(|it| format!("{} ({:.2})", it.picture, it.score));
        rows.push(("missed", list(missed)));
    }
    let moved = format!(", moved to where the usual limit scores {:.3}", report.limit);
    rows.push(("limit", format!("{LIMIT}{}", if report.limit == LIMIT { "" } else { &moved })));
    rows.push(("use", tiling.map_or("as a camera's `classifier`".into(), as_a_cameras_model)));
    rows.into_iter().map(|(name, value)| format!("{name:<9}{value}\n")).collect()
}

pub fn warnings(report: &Report) -> Vec<String> {
    let mut warnings = Vec::new();
    if !report.repeated.is_empty() {
        warnings.push(format!("left out, as copies of other pictures: {}", list(report.repeated.iter().cloned())));
    }
    let count = report.good.len();
    if count < ADVISED_PARTS {
        warnings.push(format!("a limit from only {count} pictures is uncertain: teach {ADVISED_PARTS} or more"));
    }
    warnings
}

fn as_a_cameras_model(Tiling { region, tile }: Tiling) -> String {
    let settings = [region.map(|edges| format!("region = {edges:?}")), tile.map(|side| format!("tile = {side}"))];
    settings.iter().flatten().fold("as a camera's `model`".into(), |text, setting| format!("{text}, with {setting}"))
}

fn rejected(pictures: &[Scored]) -> usize {
    pictures.iter().filter(|it| !it.ok).count()
}

/// Of a list that has the worst first, and is not empty.
fn spread(pictures: &[Scored]) -> String {
    let [lowest, median, highest] = [pictures.len() - 1, pictures.len() / 2, 0].map(|at| pictures[at].score);
    format!("scores {lowest:.2} to {highest:.2}, median {median:.2}")
}

fn list(mut names: impl Iterator<Item = String>) -> String {
    let listed = names.by_ref().take(LISTED).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}
