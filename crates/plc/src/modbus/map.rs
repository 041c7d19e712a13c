//! The address of each block of registers.
//!
//! A block's address follows from its name, and not from its place in the file. So it stays put when others are added,
//! removed or reordered, and a spare node with the same file has the same map. `modbus.addresses` overrides it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use linewatch_core::alarm::process_key;
use linewatch_core::config::inspection::TriggerConfig;
use linewatch_core::config::modbus::ModbusConfig;
use linewatch_core::config::{Config, nearest};
use linewatch_core::inspection::Origin;

use super::layout::{self, Field, INSPECTION_REGISTERS, Involvement, NODE_REGISTERS, SMALL_REGISTERS};

/// The addresses that no block gets by its name, so that they are free for those that the user places.
const FREE: Range<u16> = NODE_REGISTERS..10_000;
/// Inspections have addresses of their own, so that no new rule can disturb a handshake.
const INSPECTIONS: Range<u16> = 10_000..22_000;
const OTHERS: Range<u16> = 22_000..65_000;
/// How many addresses a name can try. Only a range that is nearly used up needs more than a few.
const ATTEMPTS: u8 = 64;

/// The name of the block at address 0.
pub const NODE: &str = "node";

/// Why there is no map, or why it may not take the place of the one in use.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what it means")]
pub enum MapError {
    #[error("the Modbus map has no block {name:?}{hint}", hint = meant.as_ref().map(|it| format!(": did you mean {it:?}?")).unwrap_or_default())]
    NoSuchBlock { name: String, meant: Option<String> },
    #[error("{0:?} would reach past the last address, 65535")]
    PastTheEnd(String),
    #[error("{0:?} and {1:?} would share address {2}; those from {from} to {to} are left for you", from = FREE.start, to = FREE.end - 1)]
    Overlap(String, String, u16),
    #[error("the Modbus map is too full for {0:?}: give it an address under [modbus.addresses]")]
    Full(String),
    #[error(
        "{name:?} would move from Modbus address {from} to {to}, because two names ask for one address; \
         keep it there with `{name:?} = {from}` under [modbus.addresses]"
    )]
    Moved { name: String, from: u16, to: u16 },
}

/// Registers that belong together, and that one request can read.
#[derive(Debug, Clone, PartialEq)]
pub struct Block {
    /// Such as `rule/packer/gate`.
    pub name: String,
    /// Its first register, counted from 0.
    pub address: u16,
    /// Its length. Registers that no field uses read as 0.
    pub registers: u16,
    /// Its values, in the order of their offsets.
    pub fields: Vec<Field>,
    /// Whether the configuration states its address.
    pub is_placed_by_user: bool,
    pub(super) inspection: Option<Inspection>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Inspection {
    pub camera: String,
    pub name: String,
    pub deadline: Duration,
    pub origin: Origin,
    pub plc: Involvement,
}

impl Block {
    fn new(name: String, registers: u16, fields: Vec<Field>) -> Self {
        Self { name, address: 0, registers, fields, is_placed_by_user: false, inspection: None }
    }

    pub(super) fn span(&self) -> Range<usize> {
        usize::from(self.address)..usize::from(self.address) + usize::from(self.registers)
    }
}

pub(super) fn camera_block(camera: &str) -> String {
    format!("camera/{camera}")
}

pub(super) fn rule_block(camera: &str, rule: &str) -> String {
    format!("rule/{camera}/{rule}")
}

pub(super) fn alarm_block(camera: &str, alarm: &str) -> String {
    format!("alarm/{camera}/{alarm}")
}

pub(super) fn inspection_block(camera: &str, inspection: &str) -> String {
    format!("inspection/{camera}/{inspection}")
}

/// Every block, in the order of their addresses.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Map(pub(super) Vec<Block>);

impl Map {
    /// The map of a configuration. `modbus` is its table.
    pub fn new(config: &Config, modbus: &ModbusConfig) -> Result<Self, MapError> {
        let mut blocks = place(inspection_blocks(config, modbus), INSPECTIONS, modbus)?;
        blocks.extend(place(other_blocks(config), OTHERS, modbus)?);
        if let Some(name) = modbus.addresses.keys().find(|name| blocks.iter().all(|block| block.name != **name)) {
            let names = || blocks.iter().map(|block| block.name.as_str());
            let without_kind = names().find(|known| known.split_once('/').is_some_and(|(_, rest)| rest == name));
            let meant = without_kind.or_else(|| nearest(name, names())).map(String::from);
            return Err(MapError::NoSuchBlock { name: name.clone(), meant });
        }
        let node = layout::node(modbus.heartbeat_timeout_s.is_some(), modbus.line_running);
        blocks.push(Block::new(NODE.into(), NODE_REGISTERS, node));
        blocks.extend(modbus.values.iter().map(|value| Block {
            address: value.address,
            is_placed_by_user: true,
            ..Block::new(format!("value/{}", value.name), value.registers(), vec![layout::value(value)])
        }));
        blocks.sort_by_key(|block| block.address);
        if let Some([first, second]) =
            blocks.array_windows().find(|[first, second]| first.span().end > second.span().start)
        {
            return Err(MapError::Overlap(first.name.clone(), second.name.clone(), second.address));
        }
        match blocks.last().filter(|last| last.span().end > 1 << 16) {
            Some(last) => Err(MapError::PastTheEnd(last.name.clone())),
            None => Ok(Self(blocks)),
        }
    }

    /// The blocks, in the order of their addresses.
    pub fn blocks(&self) -> &[Block] {
        &self.0
    }

    /// Refuses a map in which a block of `old` has moved although the user has not placed it.
    pub fn check_follows(&self, old: &Self) -> Result<(), MapError> {
        fn by_name(map: &Map) -> impl Iterator<Item = (&String, u16)> {
            map.0.iter().filter(|block| !block.is_placed_by_user).map(|block| (&block.name, block.address))
        }
        let before: BTreeMap<_, _> = by_name(old).collect();
        for (name, to) in by_name(self) {
            if let Some(&from) = before.get(name).filter(|&&from| from != to) {
                return Err(MapError::Moved { name: name.clone(), from, to });
            }
        }
        Ok(())
    }
}

fn inspection_blocks(config: &Config, modbus: &ModbusConfig) -> Vec<Block> {
    let blocks = config.inspections().map(|(camera, inspection)| {
        let plc = match inspection.trigger {
            TriggerConfig::Modbus => Involvement::Triggers,
            _ if modbus.results.contains(&format!("{}/{}", camera.name, inspection.name)) => Involvement::Collects,
            _ => Involvement::Watches,
        };
        let fields = layout::inspection(plc, modbus.heartbeat_timeout_s.is_some());
        Block {
            inspection: Some(Inspection {
                camera: camera.name.clone(),
                name: inspection.name.clone(),
                deadline: inspection.deadline(),
                origin: inspection.trigger.origin(),
                plc,
            }),
            ..Block::new(inspection_block(&camera.name, &inspection.name), INSPECTION_REGISTERS, fields)
        }
    });
    blocks.collect()
}

fn other_blocks(config: &Config) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut add = |name, fields| blocks.push(Block::new(name, SMALL_REGISTERS, fields));
    for camera in &config.cameras {
        add(camera_block(&camera.name), layout::camera());
        camera.zones.iter().for_each(|zone| add(rule_block(&camera.name, &zone.name), layout::zone()));
        camera.lines.iter().for_each(|line| add(rule_block(&camera.name, &line.name), layout::line()));
        for alarm in &camera.alarms {
            add(alarm_block(&camera.name, &alarm.name), layout::process_alarm(&process_key(&camera.name, &alarm.name)));
        }
    }
    blocks
}

/// Gives each block its address in `range`.
///
/// If two names ask for one address, neither gets it and each tries its next. So a PLC that still reads the old
/// address gets an exception, and never another rule's count. A block that the user has placed takes part too, so that
/// placing it moves no other.
fn place(mut waiting: Vec<Block>, range: Range<u16>, modbus: &ModbusConfig) -> Result<Vec<Block>, MapError> {
    let mut placed = Vec::new();
    let mut asked_for = BTreeSet::new();
    for attempt in 0..ATTEMPTS {
        let mut wishes = BTreeMap::<u16, Vec<Block>>::new();
        for block in waiting.drain(..) {
            let slots = (range.end - range.start) / block.registers;
            let slot = (hash(&block.name, attempt) % u64::from(slots)) as u16;
            wishes.entry(range.start + slot * block.registers).or_default().push(block);
        }
        for (address, mut blocks) in wishes {
            if asked_for.insert(address) && blocks.len() == 1 {
                placed.extend(blocks.pop().map(|block| Block { address, ..block }));
            }
            waiting.extend(blocks);
        }
    }
    if let Some(block) = waiting.iter().find(|block| !modbus.addresses.contains_key(&block.name)) {
        return Err(MapError::Full(block.name.clone()));
    }
    placed.extend(waiting);
    for block in &mut placed {
        if let Some(&address) = modbus.addresses.get(&block.name) {
            block.address = address;
            block.is_placed_by_user = true;
        }
    }
    Ok(placed)
}

/// FNV-1a, with its better half folded in. The standard library's hash may change between releases, and this must not.
fn hash(name: &str, attempt: u8) -> u64 {
    let bytes = [attempt].into_iter().chain(name.bytes());
    let hash =
        bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    hash ^ (hash >> 32)
}
