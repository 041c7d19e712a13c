//! Sends a change to a canary and then in waves, and stops at the first failure.
//!
//! It keeps no state. Each node knows the roll-outs that it has carried out, so running one again finishes it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use linewatch_core::alarm::split_process_key;
use linewatch_core::command::{Reply, Request};
use linewatch_link::commands::{digest_of, is_already_done, parse};
use linewatch_link::fleet::{Fleet, NodeState};
use serde_json::{Value, json};

use super::request::from_now;
use super::selection::{Nodes, matches};
use super::{list, queues, send, table};
use crate::failure::Failure;
use crate::output;

/// Any of these makes a roll-out.
pub const FLAGS: [&str; 5] = ["canary", "wave", "soak", "expires", "name"];
const DEFAULT_WAVE: u16 = 10;
const DEFAULT_EXPIRY: Duration = Duration::from_secs(24 * 3600);
const MAX_DURATION: Duration = Duration::from_secs(90 * 24 * 3600);
/// A dry run loads no model and has no trial.
const DRY_RUN_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Roll-out (any of these makes one)")]
pub struct Options {
    /// How many nodes go first, or a pattern of their ids; by default 1
    #[arg(long, value_name = "N|PATTERN")]
    canary: Option<String>,
    /// How many nodes go at a time after the canary; by default 10
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    wave: Option<u16>,
    /// Wait this long after each wave, such as 10m, and stop if a changed node has a new fault
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    soak: Option<Duration>,
    /// How long the change waits for a node that is offline, such as 7d; by default 24h, and 0 for not at all
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    expires: Option<Duration>,
    /// Its name in revisions and alarms; by default one made from the command
    #[arg(long)]
    name: Option<String>,
}

impl Options {
    pub fn is_wanted(&self) -> bool {
        self.canary.is_some() || self.wave.is_some() || self.soak.or(self.expires).is_some() || self.name.is_some()
    }

    pub fn name_request(&self, request: Request) -> Result<Request, Failure> {
        let command = &request.command;
        if command.only_reads() {
            return Err(Failure::bad_input(format!("{} changes nothing, so it is no roll-out", command.name())));
        }
        let name = self.name.clone().unwrap_or_else(|| format!("{}-{:.8}", command.name(), digest_of(command)));
        parse(json!(Request { rollout: Some(name), ..request }).to_string().as_bytes()).map_err(Failure::bad_input)
    }

    /// The canary and then the waves, from these nodes. The canary is empty if there is to be none.
    fn plan(&self, mut online: Vec<String>) -> Result<Vec<Vec<String>>, Failure> {
        let canary = self.canary.as_deref().unwrap_or("1");
        let first: Vec<_> = match canary.parse::<usize>() {
            Ok(count) => online.drain(..count.min(online.len())).collect(),
            Err(_) => online.extract_if(.., |id| matches(canary, id)).collect(),
        };
        if first.is_empty() && canary.parse::<usize>() != Ok(0) {
            return Err(Failure::failed(format!(
                "no node is online to be the canary {canary:?}; --canary 0 goes without"
            )));
        }
        Ok([first].into_iter().chain(online.chunks(self.wave_size()).map(<[_]>::to_vec)).collect())
    }

    fn wave_size(&self) -> usize {
        self.wave.unwrap_or(DEFAULT_WAVE).into()
    }
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86_400.0)];
    let with_unit = units.into_iter().find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (number, seconds) = with_unit.unwrap_or((text, 1.0));
    let duration = number.parse().ok().and_then(|number: f64| Duration::try_from_secs_f64(number * seconds).ok());
    duration
        .filter(|duration| *duration <= MAX_DURATION)
        .ok_or_else(|| "write a time such as 30s, 10m, 12h or 7d, up to 90d".into())
}

pub struct Rollout<'a> {
    options: &'a Options,
    request: Request,
    name: String,
    timeout: Duration,
    as_json: bool,
    /// The nodes that have no row yet.
    left: BTreeSet<String>,
    id_width: usize,
    done: usize,
    /// The faults that each node had before this run changed it.
    changed: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Rollout<'a> {
    pub fn new(options: &'a Options, request: Request, timeout: Duration, as_json: bool) -> Self {
        let name = request.rollout.clone().unwrap_or_default();
        Self {
            options,
            request,
            name,
            timeout,
            as_json,
            left: BTreeSet::new(),
            id_width: 0,
            done: 0,
            changed: BTreeMap::new(),
        }
    }

    pub async fn run(mut self, fleet: &mut Fleet, nodes: Nodes) -> Result<(), Failure> {
        let is_too_old = |node: &NodeState| node.health["version"].is_string() && node.health.get("config").is_none();
        if let Some((id, _)) = nodes.iter().find(|(_, node)| is_too_old(node)) {
            let advice = "send to it without a roll-out's options";
            return Err(Failure::bad_input(format!("{id:?} runs a release that knows no roll-outs: {advice}")));
        }
        self.left = nodes.keys().cloned().collect();
        self.id_width = nodes.keys().map(|id| id.chars().count()).max().unwrap_or(0);
        let plan = self.options.plan(self.online_in(&nodes))?;
        output::note(format!(
            "roll-out {}: {} nodes, of which {} are online",
            self.name,
            nodes.len(),
            plan.concat().len()
        ));
        if self.request.dry_run == Some(true) {
            return self.dry_run(fleet, &plan).await;
        }
        let total = nodes.len();
        let canary = plan.into_iter().next().unwrap_or_default();
        if let Err(failure) = self.send_waves(fleet, nodes, canary).await {
            for id in std::mem::take(&mut self.left) {
                self.print("-", "not_sent", json!({"node": id, "ok": false, "reply": "the roll-out stopped"}))?;
            }
            return Err(Failure::failed(format!(
                "{failure}\n{} of {total} nodes have the change. Run the same command again to go on",
                self.done
            )));
        }
        self.queue_for_the_rest(fleet, total).await
    }

    async fn dry_run(&mut self, fleet: &mut Fleet, plan: &[Vec<String>]) -> Result<(), Failure> {
        let all: Vec<_> = plan.iter().flatten().map(String::as_str).collect();
        let replies =
            fleet.send(&all, &self.request, self.timeout.min(DRY_RUN_TIMEOUT)).await.map_err(Failure::failed)?;
        let mut refusals = 0;
        for (number, wave) in plan.iter().enumerate() {
            for id in wave {
                refusals += usize::from(!self.print_reply(number, id, replies.get(id))?);
            }
        }
        for id in std::mem::take(&mut self.left) {
            self.print("-", "offline", json!({"node": id, "ok": false, "reply": "offline, so not checked"}))?;
        }
        match refusals {
            0 => Ok(()),
            _ => Err(Failure::failed(format!("{refusals} of {} nodes would not carry it out", all.len()))),
        }
    }

    /// Each wave is chosen from the nodes that are online by then.
    async fn send_waves(&mut self, fleet: &mut Fleet, mut nodes: Nodes, canary: Vec<String>) -> Result<(), Failure> {
        let mut wave = canary;
        for number in 0.. {
            let changed_before = self.changed.len();
            self.send_wave(fleet, &nodes, number, &wave).await?;
            let soak = self.options.soak.filter(|_| self.changed.len() > changed_before);
            if let Some(soak) = soak {
                output::note(format!("watching the changed nodes for {} s", soak.as_secs()));
                fleet.idle(soak).await.map_err(Failure::failed)?;
            }
            nodes = fleet.nodes().await.map_err(Failure::failed)?;
            if let Some((id, fault)) = soak.and_then(|_| self.new_fault(&nodes)) {
                return Err(Failure::failed(format!(
                    "the roll-out stopped: since the change, {id} {}",
                    table::cell(&fault.into())
                )));
            }
            // An earlier run may have queued it for a node that has it now.
            for id in &wave {
                queues::remove(fleet, id, Some(&self.name)).await?;
            }
            wave = self.online_in(&nodes);
            wave.truncate(self.options.wave_size());
            if wave.is_empty() {
                break;
            }
        }
        Ok(())
    }

    async fn send_wave(
        &mut self,
        fleet: &mut Fleet,
        nodes: &Nodes,
        number: usize,
        wave: &[String],
    ) -> Result<(), Failure> {
        if wave.is_empty() {
            return Ok(());
        }
        output::note(format!(
            "{}: sending to {}; {} done, {} to follow",
            stage(number),
            wave.len(),
            self.done,
            self.left.len() - wave.len()
        ));
        let request = Request { expires: from_now(self.timeout), ..self.request.clone() };
        let ids: Vec<_> = wave.iter().map(String::as_str).collect();
        let timeout = self.timeout;
        let mut printed = Ok(());
        let on_reply = |id: &str, reply: &Reply| {
            if let Err(error) = self.print_reply(number, id, Some(reply)) {
                printed = Err(error);
            }
        };
        let replies = fleet.send_watching(&ids, &request, timeout, on_reply).await.map_err(Failure::failed)?;
        printed?;
        let mut failed = Vec::new();
        for id in wave {
            match replies.get(id) {
                Some(reply) if reply.ok => drop(self.changed.insert(id.clone(), faults(nodes.get(id)))),
                Some(reply) if is_already_done(reply) => {}
                Some(_) => failed.push(id.as_str()),
                None => {
                    self.print_reply(number, id, None)?;
                    failed.push(id.as_str());
                }
            }
        }
        if failed.is_empty() {
            return Ok(());
        }
        Err(Failure::failed(format!(
            "the roll-out stopped at {}: it failed on {}",
            stage(number),
            table::cell(&json!(failed))
        )))
    }

    /// Only a change that every node online has taken is left to run unwatched.
    async fn queue_for_the_rest(&mut self, fleet: &mut Fleet, total: usize) -> Result<(), Failure> {
        let expiry = self.options.expires.unwrap_or(DEFAULT_EXPIRY);
        let request = Request { expires: from_now(expiry), ..self.request.clone() };
        let mut queued = 0;
        for id in std::mem::take(&mut self.left) {
            let outcome =
                if expiry.is_zero() { Err("--expires is 0".into()) } else { queues::add(fleet, &id, &request).await };
            let (state, words) = match &outcome {
                Ok(()) => ("queued", format!("offline; it waits until {}", request.expires)),
                Err(cause) => ("not_sent", format!("offline, and not queued: {cause}")),
            };
            queued += usize::from(outcome.is_ok());
            self.print("-", state, json!({"node": id, "ok": false, "reply": words}))?;
        }
        let summary = format!("{} of {total} nodes have the change, and it is queued for {queued}", self.done);
        if self.done + queued < total {
            return Err(Failure::failed(summary));
        }
        output::note(summary);
        Ok(())
    }

    fn online_in(&self, nodes: &Nodes) -> Vec<String> {
        self.left.iter().filter(|id| nodes.get(*id).is_some_and(|node| node.online)).cloned().collect()
    }

    fn new_fault(&self, nodes: &Nodes) -> Option<(String, String)> {
        self.changed
            .iter()
            .find_map(|(id, before)| Some((id.clone(), faults(nodes.get(id)).difference(before).next()?.clone())))
    }

    /// Says whether the node has the change, or in a dry run would take it.
    fn print_reply(&mut self, wave: usize, id: &str, reply: Option<&Reply>) -> Result<bool, Failure> {
        let mut row = match reply {
            Some(reply) => send::row(id, reply, !self.as_json),
            None => json!({"node": id, "reply": send::NO_REPLY}),
        };
        let state = match reply {
            Some(reply) if reply.ok && self.request.dry_run == Some(true) => "checked",
            Some(reply) if reply.ok => "done",
            Some(reply) if is_already_done(reply) => "done_before",
            _ => "failed",
        };
        let is_ok = state != "failed";
        row["ok"] = is_ok.into();
        self.done += usize::from(is_ok);
        self.left.remove(id);
        self.print(&stage(wave), state, row).map(|()| is_ok)
    }

    /// Rows come as the replies do, so the columns have fixed widths.
    fn print(&self, stage: &str, state: &str, mut row: Value) -> Result<(), Failure> {
        if self.as_json {
            row["rollout"] = self.name.as_str().into();
            row["stage"] = stage.into();
            row["state"] = state.into();
            return output::print(format!("{row}\n"));
        }
        let [node, reply] = ["node", "reply"].map(|field| table::cell(&row[field]));
        output::print(format!("{node:width$}  {stage:8}  {state:11}  {reply}\n", width = self.id_width))
    }
}

fn stage(wave: usize) -> String {
    if wave == 0 { "canary".into() } else { format!("wave {wave}") }
}

/// What is wrong with a node, each as the end of a sentence. A process alarm is about the line, not the node.
fn faults(node: Option<&NodeState>) -> BTreeSet<String> {
    let Some(NodeState { online: true, health }) = node else { return ["is offline".into()].into() };
    let alarms = health["alarms"].as_object().into_iter().flat_map(|alarms| alarms.keys());
    let alarms = alarms.filter(|key| split_process_key(key).is_none()).map(|key| format!("has the alarm {key}"));
    let down = list::cameras_down(health).into_iter().flatten().map(|name| format!("has lost the camera {name}"));
    let stopped = (health["vision"]["ready"] == false).then(|| "has no model serving".to_owned());
    alarms.chain(down).chain(stopped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_canary_is_a_number_or_a_pattern_and_the_waves_follow() {
        let plan = |canary: Option<&str>, online: &str| {
            let options =
                Options { canary: canary.map(Into::into), wave: Some(2), soak: None, expires: None, name: None };
            let waves = options.plan(online.split_whitespace().map(Into::into).collect()).ok()?;
            Some(waves.iter().map(|wave| wave.join(" ")).collect::<Vec<_>>().join("|"))
        };
        assert_eq!(plan(None, "a b c lab").unwrap(), "a|b c|lab");
        assert_eq!(plan(Some("l*"), "a b c lab").unwrap(), "lab|a b|c");
        assert_eq!(plan(Some("9"), "a b").unwrap(), "a b");
        assert_eq!(plan(Some("0"), "a").unwrap(), "|a");
        assert_eq!([plan(None, ""), plan(Some("x*"), "a")], [None, None]);
    }

    #[test]
    fn a_time_has_a_unit_or_is_in_seconds() {
        let seconds = |text| parse_duration(text).ok().map(|duration| duration.as_secs());
        assert_eq!(["0", "90", "1.5m", "7d"].map(seconds), [0, 90, 90, 604_800].map(Some));
        assert_eq!(["", "-1", "1w", "91d", "inf", "1,5h"].map(seconds), [None; 6]);
    }
}
