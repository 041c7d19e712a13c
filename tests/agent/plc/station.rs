//! An MJPEG camera over a station, which shows whichever part has been put there. Each part is a tray of the
//! generated conveyor's objects, and is defective if one of them is.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use linewatch_capture::encode_jpeg;
use linewatch_conveyor::{Conveyor, HEIGHT, WIDTH};
use linewatch_tests::mjpeg;

const FRAME_INTERVAL: Duration = Duration::from_millis(40);
/// How many different good trays there are, and how many defective ones.
const TRAYS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exposure {
    /// It streams.
    FreeRunning,
    /// It sends a frame for each call of [`Station::expose`].
    FramePerPart,
}

#[derive(Default)]
struct State {
    jpeg: Vec<u8>,
    client: Option<TcpStream>,
    is_down: bool,
}

pub struct Station {
    pub url: String,
    good: Vec<Vec<u8>>,
    defective: Vec<Vec<u8>>,
    state: Arc<Mutex<State>>,
}

impl Station {
    pub fn start(exposure: Exposure) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}/station", listener.local_addr().unwrap());
        let good = trays(false);
        let state = Arc::new(Mutex::new(State { jpeg: good[0].clone(), ..State::default() }));
        let shared = state.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(admit(client, &shared))));
        if exposure == Exposure::FreeRunning {
            let shared = Arc::downgrade(&state);
            thread::spawn(move || {
                while let Some(state) = shared.upgrade() {
                    send(&state);
                    thread::sleep(FRAME_INTERVAL);
                }
            });
        }
        Self { url, good, defective: trays(true), state }
    }

    /// Puts the next part under the camera.
    pub fn place(&self, is_defective: bool, random: &mut fastrand::Rng) {
        let trays = if is_defective { &self.defective } else { &self.good };
        self.state.lock().unwrap().jpeg.clone_from(&trays[random.usize(..TRAYS)]);
    }

    pub fn expose(&self) {
        send(&self.state);
    }

    /// While it is down, it hangs up on every client.
    pub fn set_down(&self, is_down: bool) {
        let mut state = self.state.lock().unwrap();
        state.is_down = is_down;
        state.client.take_if(|_| is_down);
    }
}

/// A defective tray has exactly one defective object, which is wholly in view.
fn trays(is_defective: bool) -> Vec<Vec<u8>> {
    let mut conveyor = Conveyor::new(7);
    let fits = |time: &Duration| {
        let parts = conveyor.parts(*time);
        let flawed: Vec<_> = parts.iter().filter(|part| part.label == "defective").map(|part| part.visible).collect();
        if is_defective { flawed == [1.0] } else { flawed.is_empty() }
    };
    let times: Vec<_> = (0..).map(|step| Duration::from_secs(5 * step)).filter(fits).take(TRAYS).collect();
    times.into_iter().map(|time| encode_jpeg(&conveyor.frame(time), WIDTH as u16, HEIGHT as u16).unwrap()).collect()
}

fn admit(mut client: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let _request_bytes = client.read(&mut [0; 4096])?;
    let mut state = state.lock().unwrap();
    if !state.is_down {
        client.set_nodelay(true)?;
        client.write_all(mjpeg::HEADER)?;
        state.client = Some(client);
    }
    Ok(())
}

fn send(state: &Mutex<State>) {
    let State { jpeg, client, .. } = &mut *state.lock().unwrap();
    client.take_if(|client| client.write_all(&mjpeg::part(jpeg)).is_err());
}
