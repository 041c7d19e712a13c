//! The table `series`. It has few rows, so all are held in memory.

use std::collections::HashMap;

use linewatch_core::history::{Filter, Series};
use rusqlite::Connection;

use super::Fault;

pub struct SeriesTable(HashMap<Series, i64>);

impl SeriesTable {
    pub fn load(connection: &Connection) -> Result<Self, Fault> {
        let mut statement = connection.prepare("SELECT id, json FROM series")?;
        let mut ids = HashMap::new();
        for row in statement.query_map([], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?)))? {
            let (id, json) = row?;
            ids.insert(serde_json::from_str(&json)?, id);
        }
        Ok(Self(ids))
    }

    pub fn id_of(&mut self, connection: &Connection, series: Series) -> Result<i64, Fault> {
        if let Some(id) = self.0.get(&series) {
            return Ok(*id);
        }
        connection.execute("INSERT INTO series (json) VALUES (?)", [serde_json::to_string(&series)?])?;
        let id = connection.last_insert_rowid();
        self.0.insert(series, id);
        Ok(id)
    }

    pub fn matching(&self, filter: &Filter) -> HashMap<i64, &Series> {
        self.0.iter().filter(|(series, _)| filter.admits(series)).map(|(series, id)| (*id, series)).collect()
    }
}
