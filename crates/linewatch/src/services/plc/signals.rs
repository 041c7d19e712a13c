//! The registers as the PLC would read them now, for a person to look at.

use std::collections::BTreeMap;

use linewatch_core::config::Config;
use linewatch_plc::modbus::map::Map;
use linewatch_plc::modbus::to_shown;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

/// Where each block's registers are to be sent, by its first address.
pub type Question = oneshot::Sender<BTreeMap<u16, Vec<u16>>>;

/// The PLC's thread only copies its registers. They are named and decoded by whoever asks.
#[derive(Clone)]
pub struct Signals(pub(super) mpsc::Sender<Question>);

impl Signals {
    /// A list of blocks, which is empty without a `[modbus]` table.
    pub async fn read(&self, config: &Config) -> Result<Value, String> {
        let Some(modbus) = &config.modbus else { return Ok(json!([])) };
        let map = Map::new(config, modbus).map_err(|error| error.to_string())?;
        let (question, answer) = oneshot::channel();
        let stopped = || "the Modbus server has stopped".to_owned();
        self.0.send(question).await.map_err(|_| stopped())?;
        let contents = answer.await.map_err(|_| stopped())?;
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
        Ok(blocks.into())
    }
}
