//! The table `series`. It has few rows, so all are held in memory.

use std::collections::HashMap;

use linewatch_core::counts::Renaming;
use linewatch_core::history::{Filter, Series};
use rusqlite::Connection;

use super::Fault;

pub struct SeriesTable {
    /// After a rename, several can be alike.
    rows: HashMap<i64, Series>,
    /// The row that further events get.
    ids: HashMap<Series, i64>,
}

impl SeriesTable {
    pub fn load(connection: &Connection) -> Result<Self, Fault> {
        let mut statement = connection.prepare("SELECT id, json FROM series")?;
        let mut rows = HashMap::new();
        for row in statement.query_map([], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?)))? {
            let (id, json) = row?;
            rows.insert(id, serde_json::from_str(&json)?);
        }
        Ok(Self { ids: ids_of(&rows), rows })
    }

    pub fn id_of(&mut self, connection: &Connection, series: Series) -> Result<i64, Fault> {
        if let Some(id) = self.ids.get(&series) {
            return Ok(*id);
        }
        connection.execute("INSERT INTO series (json) VALUES (?)", [serde_json::to_string(&series)?])?;
        let id = connection.last_insert_rowid();
        self.rows.insert(id, series.clone());
        self.ids.insert(series, id);
        Ok(id)
    }

    /// A rule's past is then found and totalled under the new name. Its events stay as they were published.
    pub fn rename(&mut self, connection: &Connection, renaming: &Renaming<'_>) -> Result<(), Fault> {
        for (id, series) in &mut self.rows {
            if series.follow(renaming) {
                connection.execute("UPDATE series SET json = ? WHERE id = ?", (serde_json::to_string(series)?, *id))?;
            }
        }
        self.ids = ids_of(&self.rows);
        Ok(())
    }

    pub fn matching(&self, filter: &Filter) -> HashMap<i64, &Series> {
        self.rows.iter().filter(|(_, series)| filter.admits(series)).map(|(id, series)| (*id, series)).collect()
    }
}

fn ids_of(rows: &HashMap<i64, Series>) -> HashMap<Series, i64> {
    rows.iter().map(|(id, series)| (series.clone(), *id)).collect()
}
