-- Format 1. Times are milliseconds since the Unix epoch.

-- One row of JSON: the last event taken, and how far back the tables reach.
CREATE TABLE meta (id INTEGER PRIMARY KEY, json TEXT NOT NULL);

-- What the events of one kind, camera, rule, label and verdict have in common, as JSON.
CREATE TABLE series (id INTEGER PRIMARY KEY, json TEXT NOT NULL);

-- Events as they were published, in the order of their commits. `time` is their `counted_at`, or else their `time`.
CREATE TABLE events (id INTEGER PRIMARY KEY, series INTEGER NOT NULL, time INTEGER NOT NULL, json TEXT NOT NULL);
CREATE INDEX events_by_series ON events (series);

-- Between which ids the events of each hour lie.
CREATE TABLE hours (start INTEGER PRIMARY KEY, first_id INTEGER NOT NULL, last_id INTEGER NOT NULL);

-- Each count is here twice: in a row whose `length` is a minute, and in one of an hour.
CREATE TABLE totals (
    length INTEGER NOT NULL, start INTEGER NOT NULL, series INTEGER NOT NULL, count INTEGER NOT NULL,
    PRIMARY KEY (length, start, series)
) WITHOUT ROWID;

-- A camera's coverage gaps. A row without a camera is a time of which the history lacks `missing` events.
CREATE TABLE gaps (start INTEGER NOT NULL, stop INTEGER NOT NULL, camera TEXT, missing INTEGER NOT NULL);
CREATE INDEX gaps_by_stop ON gaps (stop);
CREATE INDEX long_gaps ON gaps (stop) WHERE stop - start > 7200000;

-- One reading of health for each minute.
CREATE TABLE readings (start INTEGER PRIMARY KEY, json TEXT NOT NULL);

PRAGMA user_version = 1;
