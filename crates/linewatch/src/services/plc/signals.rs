//! The registers and wires as the PLC would read them now, for a person to look at.

use std::collections::BTreeMap;

use linewatch_core::config::Config;
use linewatch_core::config::modbus::ModbusConfig;
use linewatch_plc::io::Signal;
use linewatch_plc::modbus::map::Map;
use linewatch_plc::modbus::to_shown;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

/// Each block's registers, by its first address.
type Contents = BTreeMap<u16, Vec<u16>>;

/// Where the registers and the wires' levels are to be sent.
pub type Question = oneshot::Sender<(Contents, Vec<Signal>)>;

/// The PLC's thread only copies its registers. They are named and decoded by whoever asks.
#[derive(Clone)]
pub struct Signals(pub(super) mpsc::Sender<Question>);

impl Signals {
    /// There are no `blocks` without a `[modbus]` table.
    pub async fn read(&self, config: &Config) -> Result<Value, String> {
        let (question, answer) = oneshot::channel();
        let stopped = || "the link to the PLC has stopped".to_owned();
        self.0.send(question).await.map_err(|_| stopped())?;
        let (contents, signals) = answer.await.map_err(|_| stopped())?;
        let blocks = config.modbus.as_ref().map(|modbus| blocks_of(config, modbus, &contents)).transpose()?;
        let wires = signals.into_iter().map(|Signal { name, terminal, is_output, level, rises }| {
            json!({"name": name, "terminal": terminal, "is_output": is_output, "level": level, "rises": rises})
        });
        Ok(json!({"blocks": blocks.unwrap_or_default(), "wires": wires.collect::<Vec<_>>()}))
    }
}

fn blocks_of(config: &Config, modbus: &ModbusConfig, contents: &Contents) -> Result<Vec<Value>, String> {
    let map = Map::new(config, modbus).map_err(|error| error.to_string())?;
    let mut blocks = Vec::new();
    for block in map.blocks() {
        let words = contents.get(&block.address).map_or(&[][..], Vec::as_slice);
        let fields = block.fields.iter().map(|field| {
            let first = usize::from(field.offset);
            let own = words.get(first..first + usize::from(field.format.registers()));
            json!({
                "address": block.address + field.offset,
                "name": field.name,
                "is_written": field.is_writable(),
                "value": own.map(|own| to_shown(own, field.format, modbus.word_order)),
            })
        });
        blocks.push(json!({"name": block.name, "fields": fields.collect::<Vec<_>>()}));
    }
    Ok(blocks)
}
