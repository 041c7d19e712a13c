//! A stand-in for an I/O block, whose one coil is the demo's reject gate.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use linewatch_plc::modbus::frame::{Bank, Exception};
use linewatch_plc::modbus::server::{self, Policy, Refusal};
use tokio::net::TcpListener;
use tokio::sync::watch;

/// Serves the block. `is_open` follows its coil.
pub async fn serve(listener: TcpListener, is_open: watch::Sender<bool>) {
    server::serve(listener, Rc::new(RefCell::new(Gate { is_open }))).await;
}

struct Gate {
    is_open: watch::Sender<bool>,
}

impl Bank for Gate {
    fn read(&mut self, address: u16, count: u16) -> Result<Vec<u16>, Exception> {
        vec![u16::from(*self.is_open.borrow())].read(address, count)
    }

    fn write(&mut self, _address: u16, _words: &[u16]) -> Result<(), Exception> {
        Err(Exception::Function)
    }

    fn write_bits(&mut self, address: u16, bits: &[u16]) -> Result<(), Exception> {
        let (0, &[bit]) = (address, bits) else { return Err(Exception::Address) };
        let is_on = bit != 0;
        self.is_open.send_if_modified(|is_open| std::mem::replace(is_open, is_on) != is_on);
        Ok(())
    }
}

impl Policy for Gate {
    fn admits(&self, client: IpAddr) -> bool {
        client.is_loopback()
    }

    fn idle_timeout(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn refused(&mut self, client: SocketAddr, refusal: Refusal) {
        tracing::debug!("the demo's I/O block, to {client}: {refusal}");
    }
}
