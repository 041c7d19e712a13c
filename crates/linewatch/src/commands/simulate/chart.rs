//! Draws the simulated runs as an SVG: a column for each scenario, and rows of temperature, power and frames.

use linewatch_governor::simulation::{Constants, Hardware, Point, Policy, Scenario, Simulation};

const PLOT: (f64, f64) = (260.0, 130.0);
const CELL: (f64, f64) = (310.0, 175.0);
const MARGIN: (f64, f64) = (45.0, 85.0);
/// Each point drawn is the mean of this many steps, which is ten seconds.
const STEPS_PER_POINT: usize = 20;
const POLICIES: [(&str, &str); 3] = [("no governor", "#d55e00"), ("lowest mode", "#999999"), ("governor", "#0072b2")];
const LIMIT_STYLE: &str = r##"stroke="#222" stroke-dasharray="4 3""##;

/// One row of plots.
struct Quantity<'a> {
    title: &'a str,
    range: (f64, f64),
    value: fn(&Point) -> f64,
    limit: &'a dyn Fn(&Point) -> Option<f64>,
}

pub fn draw(board: &str, hardware: &Hardware, scenarios: &[Scenario]) -> String {
    let envelope = &hardware.envelope;
    let quantities = [
        Quantity {
            title: "die, °C",
            range: (20.0, 120.0),
            value: |at| at.temperature_c,
            limit: &|_| Some(envelope.throttle_c),
        },
        Quantity {
            title: "power, W",
            range: (0.0, (envelope.full_w / 10.0).ceil() * 10.0),
            value: |at| at.power_w,
            limit: &|at| at.budget_w,
        },
        Quantity { title: "frames a second", range: (0.0, 130.0), value: |at| at.fps, limit: &|_| None },
    ];
    let width = (MARGIN.0 + CELL.0 * scenarios.len() as f64).max(640.0);
    let height = MARGIN.1 + CELL.1 * 3.0;
    let board = board.replace('&', "&amp;").replace('<', "&lt;");
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#
        ),
        format!(
            r#"<rect width="100%" height="100%" fill="white"/><text x="{}" y="24" font-size="16">Simulated {board}</text>"#,
            MARGIN.0
        ),
    ];
    for (index, (name, colour)) in POLICIES.into_iter().chain([("dashed: throttle point, budget", "#222")]).enumerate()
    {
        parts.push(format!(
            r#"<text x="{}" y="46" fill="{colour}" font-weight="bold">{name}</text>"#,
            MARGIN.0 + 110.0 * index as f64
        ));
    }
    for (column, scenario) in scenarios.iter().enumerate() {
        let simulation = Simulation { hardware, constants: Constants::NOMINAL, scenario: *scenario };
        let runs = [Policy::UNGOVERNED, simulation.lowest_mode(), Policy::Governor].map(|policy| {
            let mut points = Vec::new();
            simulation.run(policy, |point| points.push(point));
            points
        });
        for (row, quantity) in quantities.iter().enumerate() {
            let x = MARGIN.0 + CELL.0 * column as f64;
            let y = MARGIN.1 + CELL.1 * row as f64;
            parts.push(format!(r#"<g transform="translate({x} {y})">{}</g>"#, plot(scenario.name(), quantity, &runs)));
        }
    }
    parts.join("\n") + "\n</svg>\n"
}

fn plot(scenario: &str, quantity: &Quantity, runs: &[Vec<Point>; 3]) -> String {
    let (low, high) = quantity.range;
    let (width, height) = PLOT;
    let end_s = runs[0].last().map_or(1.0, |point| point.time_s);
    let line = |points: &[Point], value: &dyn Fn(&Point) -> Option<f64>, style: &str| {
        let corners = points.chunks(STEPS_PER_POINT).filter_map(|chunk| {
            let mean = chunk.iter().map(value).sum::<Option<f64>>()? / chunk.len() as f64;
            let y = height * (1.0 - ((mean - low) / (high - low)).clamp(0.0, 1.0));
            Some(format!("{:.0},{y:.1}", width * chunk[0].time_s / end_s))
        });
        format!(r#"<polyline fill="none" {style} points="{}"/>"#, corners.collect::<Vec<_>>().join(" "))
    };
    let mut svg = format!(
        r##"<text y="-7">{scenario}: {}</text><rect width="{width}" height="{height}" fill="none" stroke="#ccc"/>
<g text-anchor="end" fill="#666" font-size="10"><text x="-4" y="8">{high}</text><text x="-4" y="{height}">{low}</text><text x="{width}" y="{}">{:.0} min</text></g>"##,
        quantity.title,
        height + 13.0,
        end_s / 60.0
    );
    svg += &line(&runs[0], quantity.limit, LIMIT_STYLE);
    for (points, (_, colour)) in runs.iter().zip(POLICIES) {
        svg +=
            &line(points, &|point| Some((quantity.value)(point)), &format!(r#"stroke="{colour}" stroke-width="1.6""#));
    }
    svg
}
