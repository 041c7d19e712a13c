//! A node that serves Modbus, its map as printed, and a client that shares no code with it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use linewatch_tests::appliance::Appliance;
use linewatch_tests::files::program;
use linewatch_tests::process::succeed;
use linewatch_tests::wait;

/// The built-in belt, with an inspection that any frame passes and one that every frame fails.
pub const BELT: &str = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n\
    [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 10\n\
    [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\n\
    [[camera.inspection]]\nname = 'good'\ntrigger = 'modbus'\nexpect = { nut = [0, 50] }\ndeadline_ms = 1500\n\
    [[camera.inspection]]\nname = 'bad'\ntrigger = 'modbus'\nexpect = { nut = 50 }\ndeadline_ms = 1500\n";
pub const GOOD: &str = "inspection/belt/good";
pub const BAD: &str = "inspection/belt/bad";

/// One line of `linewatch modbus map --csv`.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Row {
    pub address: u16,
    pub block: String,
    pub field: String,
    pub kind: String,
    pub registers: u16,
    pub is_writable: bool,
}

pub fn print_map(app: &Appliance, options: &[&str]) -> String {
    let mut command = Command::new(program("linewatch"));
    succeed(command.args(["modbus", "map", "--config"]).arg(app.dir().join("linewatch.toml")).args(options))
}

pub fn map_of(app: &Appliance) -> Vec<Row> {
    let row = |line: &str| {
        let cells: Vec<_> = line.split(',').collect();
        Row {
            address: cells[0].parse().unwrap(),
            block: cells[1].into(),
            field: cells[2].into(),
            kind: cells[3].into(),
            registers: cells[4].parse().unwrap(),
            is_writable: cells[5] == "write",
        }
    };
    print_map(app, &["--csv"]).lines().skip(1).map(row).collect()
}

pub fn connect(port: u16) -> TcpStream {
    let stream = wait::until("the Modbus server", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok());
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(Some(wait::TIMEOUT)).unwrap();
    stream
}

pub struct Plc {
    stream: TcpStream,
    pub map: Vec<Row>,
}

/// What a PLC has seen of one part.
pub struct Inspected {
    /// 1 pass, 2 fail, 3 no_result.
    pub result: u32,
    /// Just before the trigger was sent.
    pub triggered: Instant,
    /// Just after the result was read.
    pub answered: Instant,
}

impl Plc {
    pub fn connect(app: &Appliance, port: u16) -> Self {
        Self { map: map_of(app), stream: connect(port) }
    }

    /// Sends the body of a request, and gives that of its reply.
    pub fn exchange(&mut self, body: &[u8]) -> Vec<u8> {
        self.stream.write_all(&[&[0, 7, 0, 0, 0, body.len() as u8 + 1, 1], body].concat()).unwrap();
        let mut header = [0; 7];
        self.stream.read_exact(&mut header).unwrap();
        assert_eq!(header[..5], [0, 7, 0, 0, 0]);
        let mut reply = vec![0; usize::from(header[5]) - 1];
        self.stream.read_exact(&mut reply).unwrap();
        reply
    }

    #[track_caller]
    pub fn row(&self, block: &str, field: &str) -> &Row {
        self.map.iter().find(|row| row.block == block && row.field == field).unwrap()
    }

    pub fn read(&mut self, block: &str, field: &str) -> u32 {
        let &Row { address, registers, .. } = self.row(block, field);
        let reply = self.exchange(&[&[3][..], &address.to_be_bytes(), &registers.to_be_bytes()].concat());
        assert_eq!(reply[0], 3, "{block} {field}: {reply:?}");
        reply[2..].iter().fold(0, |number, &byte| (number << 8) | u32::from(byte))
    }

    /// Writes this field, and those after it if there are more words.
    pub fn write(&mut self, block: &str, field: &str, words: &[u16]) {
        let count = words.len() as u8;
        let mut request = [&[16][..], &self.row(block, field).address.to_be_bytes(), &[0, count, 2 * count]].concat();
        request.extend(words.iter().flat_map(|word| word.to_be_bytes()));
        assert_eq!(self.exchange(&request), request[..5]);
    }

    #[track_caller]
    pub fn wait_for(&mut self, block: &str, field: &str, value: u32) {
        wait::until(&format!("{field} = {value} in {block}"), || (self.read(block, field) == value).then_some(()));
    }

    /// Raises the trigger and lowers it again.
    pub fn trigger(&mut self, block: &str, part: u16) {
        self.write(block, "part", &[0, part, 1]);
        self.write(block, "trigger", &[0]);
    }

    /// Waits for the next result, which must be this part's, and acknowledges it.
    pub fn collect(&mut self, block: &str, part: u16) -> (u32, Instant) {
        let deadline = Instant::now() + wait::TIMEOUT;
        while self.read(block, "result_valid") == 0 {
            assert!(Instant::now() < deadline, "part {part} has no result");
            std::thread::sleep(Duration::from_micros(200));
        }
        let answered = Instant::now();
        assert_eq!(self.read(block, "result_part"), u32::from(part));
        let result = self.read(block, "result");
        self.write(block, "result_ack", &[1]);
        self.write(block, "result_ack", &[0]);
        (result, answered)
    }

    pub fn inspect(&mut self, block: &str, part: u16) -> Inspected {
        let triggered = Instant::now();
        self.trigger(block, part);
        let (result, answered) = self.collect(block, part);
        Inspected { result, triggered, answered }
    }
}

/// The median, the 99th percentile and the largest.
pub fn percentiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [50, 99, 100].map(|percent| values[(values.len() - 1) * percent / 100])
}
