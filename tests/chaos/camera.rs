//! A live MJPEG camera over the generated conveyor. The belt runs on, whatever becomes of the camera or the node.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use linewatch_capture::encode_jpeg;
use linewatch_conveyor::{Conveyor, HEIGHT, WIDTH};
use linewatch_tests::mjpeg;

use crate::clock::now_s;

pub const FPS: f64 = 10.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CameraFault {
    /// It sends nothing.
    Stall,
    /// It repeats one frame.
    Freeze,
    /// It hangs up on every client.
    Down,
}

pub struct Camera {
    pub url: String,
    seed: u64,
    began_s: f64,
    fault: Arc<Mutex<Option<CameraFault>>>,
}

impl Camera {
    pub fn start(seed: u64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/belt", listener.local_addr().unwrap());
        let began_s = now_s();
        let fault = Arc::new(Mutex::new(None));
        let shared = fault.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let fault = shared.clone();
                thread::spawn(move || serve(client, seed, began_s, &fault));
            }
        });
        Self { url, seed, began_s, fault }
    }

    pub fn set_fault(&self, fault: Option<CameraFault>) {
        *self.fault.lock().unwrap() = fault;
    }

    /// When each part's centre has crossed the middle of the picture so far, in order.
    pub fn crossings_s(&self) -> Vec<f64> {
        const STEP_S: f64 = 0.01;
        let middle = WIDTH as f32 / 2.0;
        let conveyor = Conveyor::new(self.seed);
        let mut last_x = HashMap::new();
        let mut crossings = Vec::new();
        for step in 0..((now_s() - self.began_s) / STEP_S) as u32 {
            let position_s = f64::from(step) * STEP_S;
            for part in conveyor.parts(Duration::from_secs_f64(position_s)) {
                let x = (part.bounds.x1 + part.bounds.x2) / 2.0;
                if last_x.insert(part.id, x).is_some_and(|before| before < middle && x >= middle) {
                    crossings.push(self.began_s + position_s);
                }
            }
        }
        crossings
    }
}

fn serve(mut client: TcpStream, seed: u64, began_s: f64, fault: &Mutex<Option<CameraFault>>) -> io::Result<()> {
    let _request_bytes = client.read(&mut [0; 4096])?;
    client.set_nodelay(true)?;
    client.write_all(mjpeg::HEADER)?;
    let mut conveyor = Conveyor::new(seed);
    let mut jpeg = Vec::new();
    loop {
        thread::sleep(Duration::from_secs_f64((1.0 - (now_s() * FPS).fract()) / FPS));
        let fault = *fault.lock().unwrap();
        match fault {
            Some(CameraFault::Down) => return Ok(()),
            Some(CameraFault::Stall) => continue,
            Some(CameraFault::Freeze) if !jpeg.is_empty() => {}
            _ => {
                let rgb = conveyor.frame(Duration::from_secs_f64(now_s() - began_s));
                jpeg = encode_jpeg(&rgb, WIDTH as u16, HEIGHT as u16).unwrap();
            }
        }
        client.write_all(&mjpeg::part(&jpeg))?;
    }
}
