//! The node's registers: what a read gives and what a write does. It is handed the time, and does no I/O.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use linewatch_core::config::modbus::{ModbusConfig, WordOrder};
use linewatch_core::context::ContextChanges;
use linewatch_core::counts::Counts;
use linewatch_core::health::Health;
use linewatch_core::inspection::{Cause, Grade, InspectionResult, Origin, Readiness, Trigger};
use linewatch_core::tags::{self, Level, Owner, Reading, RuleKind};

use super::encoding;
use super::frame::Exception;
use super::layout::{Field, Format, Involvement, Signal, Source, Written};
use super::map::{self, Block, Map};
use crate::deadline::is_late_pass;
use crate::handshake::{Handshake, PartResult};
use crate::heartbeat::Heartbeat;

/// The agent shows four times a second that it works. After this long without that, nothing is ready.
const AGENT_TIMEOUT: Duration = Duration::from_secs(1);
/// The `not_ready_cause` while the PLC's heartbeat is missing. It follows the codes of [`Cause`].
pub const NO_PLC_HEARTBEAT: u16 = 200;
/// The `not_ready_cause` while the queue of results is full.
pub const QUEUE_FULL: u16 = 201;

/// What a write asks of the agent. The context comes first, so that a part's result carries the values sent with it.
#[derive(Debug, Default, PartialEq)]
pub struct Requests {
    /// The values that were written.
    pub context: ContextChanges,
    /// The triggers that rose.
    pub triggers: Vec<Trigger>,
}

/// A block with its contents.
struct Memory {
    block: Block,
    words: Vec<u16>,
    /// These two are used only in an inspection's block.
    handshake: Handshake,
    obstacle: Option<Cause>,
}

/// The whole map, with its present values.
#[derive(Default)]
pub struct Registers {
    memories: Vec<Memory>,
    order: WordOrder,
    agent: Heartbeat,
    plc: Heartbeat,
    plc_timeout: Option<Duration>,
    last_token: u64,
    late_passes: u64,
}

impl Registers {
    /// Changes to another map. What the PLC has written, and the parts under way, stay with their blocks.
    ///
    /// Give it the readings and the readiness again afterwards.
    pub fn configure(&mut self, map: Map, config: &ModbusConfig) {
        let mut old: BTreeMap<_, _> = self.memories.drain(..).map(|old| (old.block.name.clone(), old)).collect();
        self.memories = map.0.into_iter().map(|block| Memory::new(old.remove(&block.name), block)).collect();
        self.order = config.word_order;
        self.plc_timeout = config.heartbeat_timeout_s.map(Duration::from_secs_f64);
    }

    /// Notes that the agent works.
    pub fn handle_progress(&mut self, now: Duration) {
        self.agent.beat(now);
    }

    /// Takes every tag's value. `counts` is by camera.
    pub fn handle_readings(&mut self, health: &Health, counts: &BTreeMap<String, Counts>) {
        let mut by_block = BTreeMap::<String, Vec<Reading<'_>>>::new();
        for reading in tags::read(Level::Diagnostic, health, counts) {
            if let Some(block) = block_of(reading.owner) {
                by_block.entry(block).or_default().push(reading);
            }
        }
        for Memory { block, words, .. } in &mut self.memories {
            let readings = by_block.get(&block.name).map_or(&[][..], Vec::as_slice);
            for field in &block.fields {
                let number = match &field.source {
                    Source::Tag(name) => {
                        let reading = readings.iter().find(|reading| reading.tag.name == *name);
                        encoding::of_tag(reading.map(|reading| &reading.value), field.format)
                    }
                    Source::Stale => readings.first().is_none_or(|reading| reading.is_stale).into(),
                    Source::Alarm(name) => health.alarms.contains_key(name).into(),
                    Source::Signal(_) | Source::Written(_) => continue,
                };
                encoding::put(&mut words[field.span()], number, self.order);
            }
        }
    }

    /// Takes the state of every inspection. One that is not listed is not ready.
    pub fn handle_readiness(&mut self, readiness: &[Readiness]) {
        for memory in &mut self.memories {
            let Some(ours) = &memory.block.inspection else { continue };
            memory.obstacle = match readiness.iter().find(|it| it.camera == ours.camera && it.inspection == ours.name) {
                Some(listed) => listed.obstacle.as_ref().map(|finding| finding.cause),
                None => Some(Cause::WorkerDown),
            };
        }
    }

    /// Takes the result of any trigger.
    pub fn handle_result(&mut self, now: Duration, result: &InspectionResult) {
        let trigger = &result.trigger;
        for Memory { block, handshake, .. } in &mut self.memories {
            // A trigger of an origin that the inspection does not take was about none of the PLC's parts.
            let ours = (block.inspection.as_ref()).filter(|it| {
                it.camera == trigger.camera && it.name == trigger.inspection && it.origin == trigger.origin
            });
            let Some(ours) = ours.filter(|ours| ours.plc != Involvement::Watches) else { continue };
            let (cause, decided_at) = if is_late_pass(result, now, ours.deadline) {
                self.late_passes += 1;
                (Some(Cause::Deadline), now)
            } else {
                (result.finding.as_ref().map(|finding| finding.cause), result.decided_at)
            };
            let latency = decided_at.saturating_sub(trigger.at);
            if ours.plc == Involvement::Triggers {
                handshake.handle_answer(now, trigger.token, cause, latency);
            } else {
                handshake.handle_result(PartResult { part: trigger.part.parse().unwrap_or(0), cause, latency });
            }
        }
    }

    /// Gives registers as they all are at this moment. Each must lie in a block.
    pub fn read(&self, now: Duration, address: u16, count: u16) -> Result<Vec<u16>, Exception> {
        let mut read = Vec::new();
        for (index, part) in self.locate(address, count.into())? {
            let memory = &self.memories[index];
            let mut words = memory.words.clone();
            for field in &memory.block.fields {
                if let Source::Signal(signal) = field.source {
                    encoding::put(&mut words[field.span()], self.signal(now, memory, signal), self.order);
                }
            }
            read.extend(&words[part]);
        }
        Ok(read)
    }

    /// Every block's registers as they are at this moment, by its first address.
    pub fn read_all(&self, now: Duration) -> BTreeMap<u16, Vec<u16>> {
        let blocks = self.memories.iter().map(|memory| &memory.block);
        blocks.filter_map(|block| Some((block.address, self.read(now, block.address, block.registers).ok()?))).collect()
    }

    /// Writes all of `words`, or none. With `are_coils`, only bits can be written.
    pub fn write(
        &mut self,
        now: Duration,
        address: u16,
        words: &[u16],
        are_coils: bool,
    ) -> Result<Requests, Exception> {
        let parts = self.locate(address, words.len())?;
        let mut values = words.iter();
        for (index, part) in &parts {
            for (offset, value) in part.clone().zip(&mut values) {
                let field = self.memories[*index].block.fields.iter().find(|field| field.span().contains(&offset));
                let is_bit = field.filter(|field| field.is_writable()).ok_or(Exception::Address)?.format == Format::Bit;
                if are_coils && !is_bit {
                    return Err(Exception::Address);
                }
                if is_bit && *value > 1 {
                    return Err(Exception::Value);
                }
            }
        }
        let mut requests = Requests::default();
        let mut rest = words;
        for (index, part) in parts {
            let (own, later) = rest.split_at(part.len());
            self.write_block(now, index, part, own, &mut requests);
            rest = later;
        }
        Ok(requests)
    }

    /// False only while a PLC that is not known to be dead says so. A dead one must not silence an alarm.
    pub fn is_line_running(&self, now: Duration) -> bool {
        !self.is_plc_alive(now)
            || self.memories.iter().all(|memory| memory.written(&Written::LineRunning, self.order) != Some(0))
    }

    /// Whether the PLC's heartbeat is coming, or none is asked for.
    pub fn is_plc_alive(&self, now: Duration) -> bool {
        self.plc_timeout.is_none_or(|timeout| self.plc.is_alive(now, timeout))
    }

    /// The blocks whose `overrun` is set.
    pub fn overruns(&self, now: Duration) -> impl Iterator<Item = &str> {
        let memories = self.memories.iter().filter(move |memory| memory.handshake.signals(now).has_overrun);
        memories.map(|memory| memory.block.name.as_str())
    }

    /// The results that have found a queue full, and the passes that came too late, since the last call.
    pub fn take_lost(&mut self) -> u64 {
        let overrun: u64 = self.memories.iter_mut().map(|memory| memory.handshake.take_lost()).sum();
        overrun + std::mem::take(&mut self.late_passes)
    }

    /// Each block that these registers lie in, with their offsets there.
    fn locate(&self, address: u16, count: usize) -> Result<Vec<(usize, Range<usize>)>, Exception> {
        let mut next = usize::from(address);
        let end = next + count;
        let mut parts = Vec::new();
        while next < end {
            let index = self.memories.partition_point(|memory| memory.block.span().end <= next);
            let span = self.memories.get(index).map(|memory| memory.block.span());
            let span = span.filter(|span| span.contains(&next)).ok_or(Exception::Address)?;
            parts.push((index, next - span.start..end.min(span.end) - span.start));
            next = span.end;
        }
        Ok(parts)
    }

    fn write_block(&mut self, now: Duration, index: usize, part: Range<usize>, words: &[u16], requests: &mut Requests) {
        let order = self.order;
        let memory = &mut self.memories[index];
        let last_beat = memory.written(&Written::Heartbeat, order);
        memory.words[part.clone()].copy_from_slice(words);
        if memory.written(&Written::Heartbeat, order) != last_beat {
            self.plc.beat(now);
        }
        // A value that takes several registers may come in several requests, and counts once its last has come.
        for field in memory.block.fields.iter().filter(|field| part.contains(&(field.span().end - 1)) || is_text(field))
        {
            if let Source::Written(Written::Value(config)) = &field.source {
                let value = encoding::to_context(&memory.words[field.span()], config, order);
                requests.context.insert(config.name.clone(), value);
            }
        }
        let Some(inspection) = &memory.block.inspection else { return };
        let acknowledge = memory.written(&Written::Acknowledge, order) == Some(1);
        let trigger = memory.written(&Written::Trigger, order) == Some(1);
        let number = memory.written(&Written::Part, order).unwrap_or_default();
        // The acknowledgement goes first, since it makes room for the trigger.
        memory.handshake.handle_acknowledge(now, acknowledge);
        if memory.handshake.handle_trigger(trigger) {
            self.last_token += 1;
            memory.handshake.expect(now, self.last_token, number, inspection.deadline);
            requests.triggers.push(Trigger {
                camera: inspection.camera.clone(),
                inspection: inspection.name.clone(),
                part: number.to_string(),
                origin: Origin::Modbus,
                token: self.last_token,
                at: now,
                context: None,
            });
        }
    }

    fn signal(&self, now: Duration, memory: &Memory, signal: Signal) -> u32 {
        let signals = memory.handshake.signals(now);
        let of_result = |read: fn(PartResult) -> u32| signals.result.map_or(0, read);
        match signal {
            Signal::Heartbeat => self.agent.count().into(),
            Signal::PlcAlive => self.is_plc_alive(now).into(),
            Signal::Ready => self.not_ready_cause(now, memory).is_none().into(),
            Signal::NotReadyCause => self.not_ready_cause(now, memory).unwrap_or(0).into(),
            Signal::TriggerAcknowledged => signals.is_trigger_acknowledged.into(),
            Signal::ResultValid => signals.result.is_some().into(),
            Signal::Pass => of_result(|result| (result.grade() == Grade::Pass).into()),
            Signal::Result => of_result(|result| match result.grade() {
                Grade::Pass => 1,
                Grade::Fail => 2,
                Grade::NoResult => 3,
            }),
            Signal::Cause => of_result(|result| result.cause.map_or(0, Cause::code).into()),
            Signal::Part => of_result(|result| result.part),
            Signal::Latency => of_result(|result| u32::try_from(result.latency.as_millis()).unwrap_or(u32::MAX)),
            Signal::ResultNumber => signals.result_number.into(),
            Signal::Overrun => signals.has_overrun.into(),
            Signal::Lost => signals.lost.into(),
        }
    }

    fn not_ready_cause(&self, now: Duration, memory: &Memory) -> Option<u16> {
        let silent_agent = (!self.agent.is_alive(now, AGENT_TIMEOUT)).then_some(Cause::WorkerDown);
        (silent_agent.or(memory.obstacle).map(Cause::code))
            .or((!self.is_plc_alive(now)).then_some(NO_PLC_HEARTBEAT))
            .or((!memory.handshake.signals(now).has_room).then_some(QUEUE_FULL))
    }
}

impl Memory {
    /// `old` is the block of the same name in the map before.
    fn new(old: Option<Self>, block: Block) -> Self {
        let mut words = vec![0; block.registers.into()];
        for field in block.fields.iter().filter(|field| field.is_writable()) {
            match old.as_ref().filter(|old| old.block.fields.contains(field)) {
                Some(old) => words[field.span()].copy_from_slice(&old.words[field.span()]),
                None => words[field.span()].fill((field.source == Source::Written(Written::LineRunning)).into()),
            }
        }
        let involvement = |block: &Block| block.inspection.as_ref().map(|inspection| inspection.plc);
        let kept = old.filter(|old| involvement(&old.block) == involvement(&block));
        let handshake = kept.map(|old| old.handshake).unwrap_or_default();
        Self { block, words, handshake, obstacle: Some(Cause::WorkerDown) }
    }

    /// What the PLC has written into this field, if the block has it.
    fn written(&self, wanted: &Written, order: WordOrder) -> Option<u32> {
        let is_wanted = |field: &&Field| matches!(&field.source, Source::Written(written) if written == wanted);
        self.block.fields.iter().find(is_wanted).map(|field| encoding::get(&self.words[field.span()], order))
    }
}

/// A PLC may write only as many of a text's registers as it has characters for.
fn is_text(field: &Field) -> bool {
    matches!(field.format, Format::Text(_))
}

/// The name of the block that holds an owner's tags.
pub(super) fn block_of(owner: Owner<'_>) -> Option<String> {
    match owner {
        Owner::Node => Some(map::NODE.into()),
        Owner::Camera { name, .. } => Some(map::camera_block(name)),
        Owner::Alarm { camera, name, .. } => Some(map::alarm_block(camera, name)),
        Owner::Rule { camera, kind: RuleKind::Inspection, name, .. } => Some(map::inspection_block(camera, name)),
        Owner::Rule { camera, name, label: None, .. } => Some(map::rule_block(camera, name)),
        Owner::Rule { .. } | Owner::ThermalZone(_) => None,
    }
}
