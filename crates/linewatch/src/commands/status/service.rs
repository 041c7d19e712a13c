//! The rows of `linewatch status` about the service.

use std::io;

use linewatch_core::alarm::AlarmState;
use linewatch_core::camera::CameraHealth;
use linewatch_core::time::Timestamp;
use linewatch_platform::Tree;

use super::Row;
use crate::services::status::{self, Reply, Report};

/// How much later than its interval health may be before the agent is taken to be stuck.
const LATE_BY_S: f64 = 10.0;

pub fn rows(tree: &Tree) -> Vec<Row> {
    match status::ask_all(tree) {
        Ok(agents) if agents.is_empty() => vec![("Service", "not running".into())],
        Ok(agents) => agents.iter().flat_map(|(process, reply)| describe(*process, reply, Timestamp::now())).collect(),
        Err(error) => vec![("Service", format!("unknown: {error}"))],
    }
}

fn describe(process: u32, reply: &io::Result<Reply>, now: Timestamp) -> Vec<Row> {
    let state = match reply {
        Err(_) => format!("process {process} does not answer"),
        Ok(Reply::Private) => format!("running as process {process}; use sudo to see its cameras and counts"),
        Ok(Reply::Report(report)) if report.health.node.is_empty() => format!("starting as process {process}"),
        Ok(Reply::Report(report)) => return describe_report(process, report, now),
    };
    vec![("Service", state)]
}

fn describe_report(process: u32, Report { health, interval_s, counts }: &Report, now: Timestamp) -> Vec<Row> {
    let mut rows =
        vec![("Service", format!("running as process {process} for {} s, node {}", health.uptime_s, health.node))];
    let age_s = now.unix_ms().saturating_sub(health.time.unix_ms()) as f64 / 1000.0;
    if age_s > interval_s + LATE_BY_S {
        rows.push(("Problem", format!("the service's last report is {age_s:.0} s old")));
    }
    rows.extend(health.alarms.iter().map(|(name, message)| ("Alarm", format!("{name}: {message}"))));
    for camera in &health.cameras {
        rows.push(("Camera", describe_camera(camera)));
        let unknown = camera.alarms.iter().filter(|(_, alarm)| alarm.state == AlarmState::Unknown);
        rows.extend(unknown.map(|(name, _)| ("  Alarm", format!("{name}: unknown"))));
        let Some(counts) = counts.get(&camera.name) else { continue };
        for (name, line) in &counts.lines {
            rows.push(("  Line", format!("{name}: {} forward, {} backward", line.total.forward, line.total.backward)));
        }
        for (name, zone) in &counts.zones {
            let total = zone.total;
            let figures = format!("{} entered, {} left, {} inside", total.entered, total.left, total.occupancy);
            rows.push(("  Zone", format!("{name}: {figures}")));
        }
        for (name, count) in &counts.inspections {
            let inspection = health.inspections.iter().find(|it| it.camera == camera.name && it.name == *name);
            let obstacle = inspection.and_then(|it| it.reason.as_ref()).map(|reason| format!("; not ready: {reason}"));
            rows.push(("  Inspection", format!("{name}: {count}{}", obstacle.unwrap_or_default())));
        }
    }
    if let Some(link) = &health.mqtt {
        let state = if link.connected { "connected" } else { "not connected" };
        rows.push(("Broker", format!("{state}, {} events waiting", health.outbox.depth)));
    }
    rows
}

fn describe_camera(camera: &CameraHealth) -> String {
    let state = serde_json::json!(camera.state).as_str().unwrap_or_default().replace('_', " ");
    let detail = camera.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
    format!("{}: {state}, {:.1} fps{detail}", camera.name, camera.fps)
}

#[cfg(test)]
mod tests {
    use linewatch_core::health::Health;

    use super::*;

    #[test]
    fn a_service_that_is_stuck_is_not_shown_as_well() {
        let health = Health { node: "cell".into(), time: Timestamp::from_unix_ms(0), ..Health::default() };
        let reply = Ok(Reply::Report(Box::new(Report { health, interval_s: 5.0, counts: Default::default() })));
        assert_eq!(describe(7, &reply, Timestamp::from_unix_ms(6000)).len(), 1);
        let late = describe(7, &reply, Timestamp::from_unix_ms(60_000));
        assert_eq!(late[1], ("Problem", "the service's last report is 60 s old".into()));
        let silent = describe(7, &Err(io::ErrorKind::WouldBlock.into()), Timestamp::from_unix_ms(0));
        assert_eq!(silent, [("Service", "process 7 does not answer".into())]);
    }
}
