//! A stand-in for an I/O block with eight coils and eight inputs, which notes when each coil changes.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use linewatch_tests::wait;

#[derive(Default)]
struct State {
    /// Each coil's levels, from its first write on.
    coils: [Vec<(Instant, bool)>; 8],
    inputs: [bool; 8],
    reads: [u64; 8],
    is_silent: bool,
}

pub struct Block {
    /// The `[[io_block]]` table of the name `cabinet`.
    pub table: String,
    state: Arc<Mutex<State>>,
}

impl Block {
    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let table = format!("[[io_block]]\nname = 'cabinet'\naddress = '{}'\n", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || serve(client, &state));
            }
        });
        Self { table, state }
    }

    pub fn coil(&self, coil: usize) -> Option<bool> {
        self.state.lock().unwrap().coils[coil].last().map(|&(_, is_on)| is_on)
    }

    #[track_caller]
    pub fn wait_for_coil(&self, coil: usize, is_on: bool) {
        wait::until(&format!("coil {coil} to be {is_on}"), || (self.coil(coil) == Some(is_on)).then_some(()));
    }

    /// When the coil came on.
    pub fn rises(&self, coil: usize) -> Vec<Instant> {
        self.state.lock().unwrap().coils[coil].iter().filter(|(_, is_on)| *is_on).map(|&(time, _)| time).collect()
    }

    /// Sets an input, and waits until the node has read it.
    pub fn set_input(&self, input: usize, is_on: bool) {
        let mut state = self.state.lock().unwrap();
        state.inputs[input] = is_on;
        let reads = state.reads[input];
        drop(state);
        wait::until("a read of the input", || (self.state.lock().unwrap().reads[input] > reads).then_some(()));
    }

    pub fn set_silent(&self, is_silent: bool) {
        self.state.lock().unwrap().is_silent = is_silent;
    }
}

fn serve(mut client: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    client.set_nodelay(true)?;
    loop {
        let mut request = [0; 12];
        client.read_exact(&mut request)?;
        let now = Instant::now();
        let mut state = state.lock().unwrap();
        let address = usize::from(u16::from_be_bytes([request[8], request[9]]));
        let body = match request[7] {
            _ if state.is_silent => continue,
            function if address >= 8 => vec![function | 0x80, 2],
            5 => {
                let is_on = request[10] == 0xff;
                if state.coils[address].last().is_none_or(|&(_, was_on)| was_on != is_on) {
                    state.coils[address].push((now, is_on));
                }
                request[7..].to_vec()
            }
            2 => {
                state.reads[address] += 1;
                vec![2, 1, state.inputs[address].into()]
            }
            function => vec![function | 0x80, 1],
        };
        client.write_all(&[&request[..5], &[body.len() as u8 + 1, request[6]], &body].concat())?;
    }
}
