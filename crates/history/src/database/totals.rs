//! The totals of any period: whole hours from their rows, the minutes around those, and the rest from the events.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use linewatch_core::history::{Filter, PeriodReport};
use linewatch_core::period::merge;
use linewatch_core::time::Timestamp;
use rusqlite::Params;

use super::{Database, Fault, HOUR_MS, MINUTE_MS, round_down, round_up};

type CountsBySeries = HashMap<i64, i64>;

impl Database {
    pub fn totals(&self, filter: &Filter, bounds: &[Timestamp]) -> Result<Vec<PeriodReport>, Fault> {
        let series = self.series.matching(filter);
        let bounds: Vec<_> = bounds.iter().map(|bound| self.nearest_exact(*bound)).collect();
        let mut reports = Vec::new();
        for (&from, &to) in bounds.iter().zip(bounds.iter().skip(1)) {
            let mut report = PeriodReport { from, to, ..PeriodReport::default() };
            let mut counts = CountsBySeries::new();
            self.count(from.unix_ms()..to.unix_ms(), &[HOUR_MS, MINUTE_MS], &mut counts)?;
            for (id, count) in counts {
                if let Some(series) = series.get(&id)
                    && let Some(key) = &series.counter
                {
                    let rules = &mut report.cameras.entry(key.camera.clone()).or_default().totals;
                    rules.entry(key.rule_name().to_owned()).or_default().add(
                        key,
                        series.verdict.as_deref(),
                        count.unsigned_abs(),
                    );
                }
            }
            reports.push(report);
        }
        self.add_gaps(filter, &mut reports)?;
        for report in &mut reports {
            report.complete = report.missing_events == 0 && report.from >= self.meta.extent.totals_from;
        }
        Ok(reports)
    }

    /// Where the events have been deleted, only whole minutes are known.
    fn nearest_exact(&self, bound: Timestamp) -> Timestamp {
        let has_events = bound >= self.meta.extent.events_from;
        if has_events { bound } else { Timestamp::from_unix_ms(round_down(bound.unix_ms(), MINUTE_MS)) }
    }

    /// Takes as much of `period` as it can from rows of the first of `lengths`, and the rest from shorter ones.
    fn count(&self, period: Range<i64>, lengths: &[i64], counts: &mut CountsBySeries) -> Result<(), Fault> {
        if period.is_empty() {
            return Ok(());
        }
        let Some((&length, shorter)) = lengths.split_first() else {
            let ids = self.ids_of(&period)?;
            let sql = "SELECT series, 1 FROM events WHERE id >= ? AND id < ? AND time >= ? AND time < ?";
            return self.add_rows(sql, (ids.start, ids.end, period.start, period.end), counts);
        };
        let whole = round_up(period.start, length)..round_down(period.end, length);
        if whole.is_empty() {
            return self.count(period, shorter, counts);
        }
        let sql = "SELECT series, count FROM totals WHERE length = ? AND start >= ? AND start < ?";
        self.add_rows(sql, (length, whole.start, whole.end), counts)?;
        self.count(period.start..whole.start, shorter, counts)?;
        self.count(whole.end..period.end, shorter, counts)
    }

    fn add_rows(&self, sql: &str, values: impl Params, counts: &mut CountsBySeries) -> Result<(), Fault> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(values)?;
        while let Some(row) = rows.next()? {
            let count = counts.entry(row.get(0)?).or_default();
            *count = count.saturating_add(row.get(1)?);
        }
        Ok(())
    }

    /// Adds the time that was not covered, and the events that are missing.
    fn add_gaps(&self, filter: &Filter, reports: &mut [PeriodReport]) -> Result<(), Fault> {
        let (Some(first), Some(last)) = (reports.first(), reports.last()) else { return Ok(()) };
        // Only the few gaps of over two hours can reach into the period from far after it.
        let sql = "SELECT * FROM gaps WHERE stop > ?1 AND stop <= ?2 + 7200000 AND start < ?2 UNION ALL
            SELECT * FROM gaps WHERE stop - start > 7200000 AND stop > ?2 + 7200000 AND start < ?2";
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query((first.from.unix_ms(), last.to.unix_ms()))?;
        let now_ms = Timestamp::now().unix_ms();
        let open_gaps = self.meta.open_gaps.iter();
        let mut gaps: BTreeMap<String, Vec<Range<i64>>> = open_gaps
            .map(|(camera, since)| (camera.clone(), std::iter::once(since.unix_ms()..now_ms).collect()))
            .collect();
        while let Some(row) = rows.next()? {
            let gap: Range<i64> = row.get(0)?..row.get(1)?;
            if let Some(camera) = row.get::<_, Option<String>>(2)? {
                gaps.entry(camera).or_default().push(gap);
            } else {
                let missing = row.get::<_, i64>(3)?.unsigned_abs();
                touched_by(reports, &gap).for_each(|report| report.missing_events += missing);
            }
        }
        gaps.retain(|camera, _| filter.camera.as_ref().is_none_or(|wanted| wanted == camera));
        for (camera, mut gaps) in gaps {
            merge(&mut gaps);
            for gap in gaps {
                for report in touched_by(reports, &gap) {
                    let inside_ms = gap.end.min(report.to.unix_ms()) - gap.start.max(report.from.unix_ms());
                    let uncovered_s = &mut report.cameras.entry(camera.clone()).or_default().uncovered_s;
                    *uncovered_s = ((*uncovered_s * 1000.0).round() + inside_ms as f64) / 1000.0;
                }
            }
        }
        Ok(())
    }
}

fn touched_by<'a>(reports: &'a mut [PeriodReport], gap: &Range<i64>) -> std::slice::IterMut<'a, PeriodReport> {
    let first = reports.partition_point(|report| report.to.unix_ms() <= gap.start);
    let end = reports.partition_point(|report| report.from.unix_ms() < gap.end);
    reports[first..end.max(first)].iter_mut()
}
