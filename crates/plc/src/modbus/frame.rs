//! Modbus TCP's frames: the header, and the functions that a server answers.

/// The length of the header, which ends with the unit.
pub const HEADER_BYTES: usize = 7;
/// The longest request or reply after the header.
const MAX_BODY_BYTES: usize = 253;
/// Set in the function of a reply that refuses.
pub(super) const EXCEPTION_BIT: u8 = 0x80;
/// The value that switches a single coil on. Zero switches it off.
pub(super) const COIL_ON: u16 = 0xff00;

const READ_COILS: u8 = 1;
pub(super) const READ_DISCRETE_INPUTS: u8 = 2;
const READ_HOLDING_REGISTERS: u8 = 3;
const READ_INPUT_REGISTERS: u8 = 4;
pub(super) const WRITE_COIL: u8 = 5;
const WRITE_REGISTER: u8 = 6;
const WRITE_COILS: u8 = 15;
const WRITE_REGISTERS: u8 = 16;
const WRITE_AND_READ_REGISTERS: u8 = 23;

// The most that fit in one frame.
const MAX_BITS_READ: u16 = 2000;
const MAX_BITS_WRITTEN: u16 = 1968;
const MAX_REGISTERS_READ: u16 = 125;
const MAX_REGISTERS_WRITTEN: u16 = 123;

/// A header after which the next frame cannot be found, so that the connection must end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    /// The protocol's number is not zero.
    #[error("it does not speak Modbus TCP")]
    NotModbus,
    /// The stated length is impossible.
    #[error("a frame claims {0} bytes, but Modbus allows 2 to 254")]
    Length(u16),
}

/// Why a request is refused. The number is its code in the reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Exception {
    /// The function is not served.
    #[error("illegal function")]
    Function = 1,
    /// An address is not in the map, or may not be written.
    #[error("illegal address")]
    Address = 2,
    /// The request is malformed, or a value is out of range.
    #[error("illegal value")]
    Value = 3,
}

/// What comes before each request and reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    /// Chosen by the client, and repeated in the reply.
    pub transaction: u16,
    /// The device behind a gateway. A server that is no gateway just repeats it.
    pub unit: u8,
}

impl Header {
    /// Gives the header, and how many bytes follow it.
    pub fn parse(bytes: [u8; HEADER_BYTES]) -> Result<(Self, usize), FrameError> {
        let word = |at: usize| u16::from_be_bytes([bytes[at], bytes[at + 1]]);
        if word(2) != 0 {
            return Err(FrameError::NotModbus);
        }
        // The length counts the unit as well.
        let body_bytes = usize::from(word(4)).saturating_sub(1);
        if !(1..=MAX_BODY_BYTES).contains(&body_bytes) {
            return Err(FrameError::Length(word(4)));
        }
        Ok((Self { transaction: word(0), unit: bytes[6] }, body_bytes))
    }

    /// The whole frame that carries `body`.
    pub fn frame(self, body: &[u8]) -> Vec<u8> {
        let length = body.len() as u16 + 1;
        [&self.transaction.to_be_bytes()[..], &[0, 0], &length.to_be_bytes(), &[self.unit], body].concat()
    }
}

/// What a server serves: one range of addresses, in which a bit is a register that is zero or not.
pub trait Bank {
    /// The registers from `address` on.
    fn read(&mut self, address: u16, count: u16) -> Result<Vec<u16>, Exception>;

    /// Writes all of `words`, or none.
    fn write(&mut self, address: u16, words: &[u16]) -> Result<(), Exception>;

    /// Writes all of `bits`, each 0 or 1, or none.
    fn write_bits(&mut self, address: u16, bits: &[u16]) -> Result<(), Exception>;
}

/// Carries out the body of a request, and gives that of the reply.
pub fn answer(request: &[u8], bank: &mut impl Bank) -> Result<Vec<u8>, Exception> {
    let (&function, data) = request.split_first().ok_or(Exception::Function)?;
    let mut fields = Fields(data);
    match function {
        READ_COILS | READ_DISCRETE_INPUTS => {
            let (address, count) = fields.range(MAX_BITS_READ)?;
            fields.end()?;
            let pack = |bits: &[u16]| bits.iter().rev().fold(0, |byte: u8, &bit| (byte << 1) | u8::from(bit != 0));
            Ok(counted(function, bank.read(address, count)?.chunks(8).map(pack).collect()))
        }
        READ_HOLDING_REGISTERS | READ_INPUT_REGISTERS => {
            let (address, count) = fields.range(MAX_REGISTERS_READ)?;
            fields.end()?;
            Ok(counted(function, bytes_of(&bank.read(address, count)?)))
        }
        WRITE_COIL | WRITE_REGISTER => {
            let address = fields.word()?;
            let value = fields.word()?;
            fields.end()?;
            match (function, value) {
                (WRITE_REGISTER, _) => bank.write(address, &[value])?,
                (_, 0 | COIL_ON) => bank.write_bits(address, &[u16::from(value != 0)])?,
                _ => return Err(Exception::Value),
            }
            Ok(request.to_vec())
        }
        WRITE_COILS => {
            let (address, count) = fields.range(MAX_BITS_WRITTEN)?;
            let bytes = fields.payload(count.div_ceil(8))?;
            let bits = bytes.iter().flat_map(|&byte| (0..8).map(move |bit| u16::from((byte >> bit) & 1)));
            bank.write_bits(address, &bits.take(count.into()).collect::<Vec<_>>())?;
            Ok([vec![function], bytes_of(&[address, count])].concat())
        }
        WRITE_REGISTERS => {
            let (address, count) = fields.range(MAX_REGISTERS_WRITTEN)?;
            bank.write(address, &words_of(fields.payload(2 * count)?))?;
            Ok([vec![function], bytes_of(&[address, count])].concat())
        }
        WRITE_AND_READ_REGISTERS => {
            let (read_address, read_count) = fields.range(MAX_REGISTERS_READ)?;
            let (address, count) = fields.range(MAX_REGISTERS_WRITTEN)?;
            let words = words_of(fields.payload(2 * count)?);
            // A request that is refused must not have written anything.
            bank.read(read_address, read_count)?;
            bank.write(address, &words)?;
            Ok(counted(function, bytes_of(&bank.read(read_address, read_count)?)))
        }
        _ => Err(Exception::Function),
    }
}

/// The body of the reply that refuses `request`.
pub fn refusal(request: &[u8], exception: Exception) -> Vec<u8> {
    vec![request.first().copied().unwrap_or_default() | EXCEPTION_BIT, exception as u8]
}

/// What is left of a request.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn word(&mut self) -> Result<u16, Exception> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Exception::Value)?;
        self.0 = rest;
        Ok(u16::from_be_bytes(*bytes))
    }

    /// An address and a count, whose last address exists.
    fn range(&mut self, most: u16) -> Result<(u16, u16), Exception> {
        let address = self.word()?;
        let count = self.word()?;
        if !(1..=most).contains(&count) {
            return Err(Exception::Value);
        }
        address.checked_add(count - 1).ok_or(Exception::Address)?;
        Ok((address, count))
    }

    /// The rest, which must be a count of `bytes` and then that many.
    fn payload(self, bytes: u16) -> Result<&'a [u8], Exception> {
        match self.0.split_first() {
            Some((&stated, rest)) if u16::from(stated) == bytes && rest.len() == usize::from(bytes) => Ok(rest),
            _ => Err(Exception::Value),
        }
    }

    fn end(self) -> Result<(), Exception> {
        if self.0.is_empty() { Ok(()) } else { Err(Exception::Value) }
    }
}

fn counted(function: u8, bytes: Vec<u8>) -> Vec<u8> {
    [vec![function, bytes.len() as u8], bytes].concat()
}

pub(super) fn bytes_of(words: &[u16]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

fn words_of(bytes: &[u8]) -> Vec<u16> {
    bytes.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).collect()
}

/// Plain memory, which stands in for an I/O block.
impl Bank for Vec<u16> {
    fn read(&mut self, address: u16, count: u16) -> Result<Vec<u16>, Exception> {
        let start = usize::from(address);
        Ok(self.get(start..start + usize::from(count)).ok_or(Exception::Address)?.to_vec())
    }

    fn write(&mut self, address: u16, words: &[u16]) -> Result<(), Exception> {
        let start = usize::from(address);
        self.get_mut(start..start + words.len()).ok_or(Exception::Address)?.copy_from_slice(words);
        Ok(())
    }

    fn write_bits(&mut self, address: u16, bits: &[u16]) -> Result<(), Exception> {
        self.write(address, bits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each request with its reply. Later ones see what earlier ones wrote.
    const EXCHANGES: [(&[u8], &[u8]); 9] = [
        (&[6, 0, 1, 0x12, 0x34], &[6, 0, 1, 0x12, 0x34]),
        (&[16, 0, 2, 0, 2, 4, 0, 10, 1, 2], &[16, 0, 2, 0, 2]),
        (&[3, 0, 1, 0, 3], &[3, 6, 0x12, 0x34, 0, 10, 1, 2]),
        (&[4, 0, 3, 0, 1], &[4, 2, 1, 2]),
        (&[15, 0, 19, 0, 10, 2, 0xcd, 0x01], &[15, 0, 19, 0, 10]),
        (&[5, 0, 20, 0xff, 0], &[5, 0, 20, 0xff, 0]),
        (&[1, 0, 19, 0, 10], &[1, 2, 0xcf, 0x01]),
        (&[2, 0, 0, 0, 3], &[2, 1, 0b110]),
        (&[23, 0, 3, 0, 2, 0, 4, 0, 1, 2, 0, 7], &[23, 4, 1, 2, 0, 7]),
    ];

    #[test]
    fn each_function_is_answered() {
        let mut bank = vec![0; 32];
        for (request, reply) in EXCHANGES {
            assert_eq!(answer(request, &mut bank).unwrap(), reply, "{request:?}");
        }
    }

    #[test]
    fn each_bad_request_gets_its_exception() {
        let cases: [(&[u8], Exception); 11] = [
            (&[43, 14, 1, 0], Exception::Function),
            (&[3, 0, 0], Exception::Value),
            (&[3, 0, 0, 0, 1, 0], Exception::Value),
            (&[3, 0, 0, 0, 0], Exception::Value),
            (&[3, 0, 0, 0, 126], Exception::Value),
            (&[3, 0xff, 0xff, 0, 2], Exception::Address),
            (&[3, 0, 31, 0, 2], Exception::Address),
            (&[5, 0, 0, 0, 1], Exception::Value),
            (&[16, 0, 0, 0, 2, 2, 0, 1], Exception::Value),
            (&[15, 0, 0, 0, 9, 1, 0xff], Exception::Value),
            (&[23, 0, 99, 0, 1, 0, 0, 0, 1, 2, 0, 7], Exception::Address),
        ];
        for (request, expected) in cases {
            let mut bank = vec![0; 32];
            assert_eq!(answer(request, &mut bank), Err(expected), "{request:?}");
            assert_eq!(bank, [0; 32]);
        }
        assert_eq!(refusal(&[3, 0], Exception::Address), [0x83, 2]);
    }

    #[test]
    fn a_header_must_be_modbus_and_of_a_possible_length() {
        let header = Header { transaction: 0x0102, unit: 9 };
        assert_eq!(header.frame(&[3, 4]), [1, 2, 0, 0, 0, 3, 9, 3, 4]);
        assert_eq!(Header::parse([1, 2, 0, 0, 0, 254, 9]), Ok((header, 253)));
        assert_eq!(Header::parse(*b"GET / H"), Err(FrameError::NotModbus));
        for length in [0, 1, 255] {
            assert_eq!(Header::parse([1, 2, 0, 0, 0, length, 9]), Err(FrameError::Length(length.into())));
        }
    }

    #[test]
    fn a_damaged_request_gets_a_reply_that_fits_a_frame_or_changes_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bank = vec![0; 2100];
        let mut answered = 0;
        for _ in 0..50_000 {
            let mut request = EXCHANGES[random.usize(..EXCHANGES.len())].0.to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..=request.len());
                match random.u8(..6) {
                    0 => request.truncate(at),
                    1 => request.extend((0..random.usize(..240)).map(|_| random.u8(..))),
                    _ => request.get_mut(at).into_iter().for_each(|byte| *byte = random.u8(..) >> random.u8(..8)),
                }
            }
            let before = bank.clone();
            let reply = answer(&request, &mut bank).unwrap_or_else(|exception| {
                assert!(bank == before, "{request:?}");
                refusal(&request, exception)
            });
            answered += usize::from(reply[0] & EXCEPTION_BIT == 0);
            let frame = Header { transaction: 1, unit: 1 }.frame(&reply);
            assert_eq!(Header::parse(*frame.first_chunk().unwrap()).unwrap().1, reply.len());

            let noise = std::array::from_fn(|_| if random.bool() { 0 } else { random.u8(..) });
            assert!(Header::parse(noise).ok().is_none_or(|(_, bytes)| (1..=MAX_BODY_BYTES).contains(&bytes)));
        }
        assert!(answered > 1000, "only {answered} requests reached the bank");
    }
}
