//! A connection to an I/O block.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use super::frame::{self, COIL_ON, EXCEPTION_BIT, FrameError, HEADER_BYTES, Header, READ_DISCRETE_INPUTS, WRITE_COIL};

/// A block on the plant's network answers within milliseconds.
const TIMEOUT: Duration = Duration::from_millis(500);

/// Why an I/O block did not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The connection failed.
    #[error(transparent)]
    Connection(io::Error),
    /// No whole reply came.
    #[error("it did not answer within {} ms", TIMEOUT.as_millis())]
    Timeout,
    /// It hung up.
    #[error("it closed the connection")]
    Closed,
    /// The reply's header is damaged.
    #[error(transparent)]
    Frame(#[from] FrameError),
    /// The reply is not to this request.
    #[error("its reply does not fit the request")]
    WrongReply,
    /// It answered with an exception. After any other error, the connection is out of step and must be dropped.
    #[error("it refuses with exception {0}{hint}", hint = if *.0 == 2 { ": it has no such address" } else { "" })]
    Refused(u8),
}

impl From<io::Error> for ClientError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => Self::Timeout,
            _ => Self::Connection(error),
        }
    }
}

/// Makes one request at a time, and waits for its reply.
pub struct Client {
    stream: TcpStream,
    header: Header,
}

impl Client {
    /// Connects to one unit.
    pub fn connect(address: SocketAddr, unit: u8) -> Result<Self, ClientError> {
        let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        Ok(Self { stream, header: Header { transaction: 0, unit } })
    }

    /// Switches a coil.
    pub fn write_coil(&mut self, address: u16, is_on: bool) -> Result<(), ClientError> {
        let data = frame::bytes_of(&[address, if is_on { COIL_ON } else { 0 }]);
        if self.exchange(WRITE_COIL, &data)? == data { Ok(()) } else { Err(ClientError::WrongReply) }
    }

    /// Reads a discrete input.
    pub fn read_input(&mut self, address: u16) -> Result<bool, ClientError> {
        match self.exchange(READ_DISCRETE_INPUTS, &frame::bytes_of(&[address, 1]))?[..] {
            [1, bits] => Ok(bits & 1 == 1),
            _ => Err(ClientError::WrongReply),
        }
    }

    /// Gives what follows the function in the reply.
    fn exchange(&mut self, function: u8, data: &[u8]) -> Result<Vec<u8>, ClientError> {
        let deadline = Instant::now() + TIMEOUT;
        self.header.transaction = self.header.transaction.wrapping_add(1);
        self.stream.write_all(&self.header.frame(&[&[function], data].concat()))?;
        let mut header = [0; HEADER_BYTES];
        self.fill(&mut header, deadline)?;
        let (header, body_bytes) = Header::parse(header)?;
        let mut body = vec![0; body_bytes];
        self.fill(&mut body, deadline)?;
        match body[..] {
            _ if header.transaction != self.header.transaction => Err(ClientError::WrongReply),
            [answered, code] if answered == function | EXCEPTION_BIT => Err(ClientError::Refused(code)),
            [answered, ..] if answered == function => Ok(body.split_off(1)),
            _ => Err(ClientError::WrongReply),
        }
    }

    /// Unlike `read_exact`, this gives a reply that trickles no more time than one that never comes.
    fn fill(&mut self, mut buffer: &mut [u8], deadline: Instant) -> Result<(), ClientError> {
        while !buffer.is_empty() {
            let left = deadline.saturating_duration_since(Instant::now());
            self.stream.set_read_timeout(Some(left.max(Duration::from_micros(1))))?;
            match self.stream.read(buffer) {
                Ok(0) => return Err(ClientError::Closed),
                Ok(bytes) => buffer = &mut buffer[bytes..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, Shutdown, TcpListener};

    use super::*;

    /// Reads an input from a block that sends `reply` and hangs up.
    fn read_from(listener: &TcpListener, reply: &[u8]) -> Result<bool, ClientError> {
        let mut client = Client::connect(listener.local_addr().unwrap(), 1).unwrap();
        let (mut block, _) = listener.accept().unwrap();
        block.write_all(reply).unwrap();
        block.shutdown(Shutdown::Write).unwrap();
        client.read_input(0)
    }

    #[test]
    fn only_a_whole_reply_to_this_request_is_believed() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let good = [0, 1, 0, 0, 0, 4, 1, 2, 1, 1];
        assert!(read_from(&listener, &good).unwrap());
        let refusal = read_from(&listener, &[0, 1, 0, 0, 0, 3, 1, 0x82, 2]).unwrap_err();
        assert_eq!(refusal.to_string(), "it refuses with exception 2: it has no such address");
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut reply = good.to_vec();
            // Any byte but the unit and the bits themselves.
            reply[random.choice([0, 1, 2, 3, 4, 5, 7, 8]).unwrap()] ^= random.u8(1..);
            assert!(read_from(&listener, &reply).is_err(), "{reply:?}");
            assert!(read_from(&listener, &good[..random.usize(..good.len())]).is_err());
        }
    }

    #[test]
    fn a_silent_block_is_given_up() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let mut client = Client::connect(listener.local_addr().unwrap(), 1).unwrap();
        assert!(matches!(client.write_coil(0, true), Err(ClientError::Timeout)));
    }
}
