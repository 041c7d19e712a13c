//! Keeps GStreamer's `nvcodec` plugin from probing the GPU's video encoder, which Linewatch never uses.
//!
//! Each time it is loaded, the plugin opens four encoder sessions. On a card with no encoder they take a second to
//! fail, which is half of a warm start, and there is no setting against it. But the loader answers a request for a
//! library with any loaded one that has the same `SONAME`, so this process first loads one whose sessions fail at once.
//!
//! An empty library will not do. The plugin takes the driver's version from the encoder's, and without one it gives
//! every H.264 decoder 20 surfaces in place of the few that its stream needs: 75 MB more for a 1080p camera.

use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;

use rustix::fs::{MemfdFlags, memfd_create};

use super::open_library;

const SUCCESS: u32 = 0;
const NO_ENCODE_DEVICE: u32 = 1;
/// 12.0, which every driver that the CUDA engine accepts has.
const API_VERSION: u32 = 12 << 4;
/// The first entries of `NV_ENCODE_API_FUNCTION_LIST`, which all return a status and include both that open a session.
const STATUS_FUNCTIONS: usize = 32;

#[repr(C)]
struct FunctionList {
    version: [u32; 2],
    functions: [Option<extern "C" fn() -> u32>; STATUS_FUNCTIONS],
}

extern "C" fn max_supported_version(version: &mut u32) -> u32 {
    *version = API_VERSION;
    SUCCESS
}

extern "C" fn create_instance(list: &mut FunctionList) -> u32 {
    extern "C" fn refuse() -> u32 {
        NO_ENCODE_DEVICE
    }
    list.functions.fill(Some(refuse));
    SUCCESS
}

/// A failure only costs that second.
pub(crate) fn hide() {
    if let Err(error) = stand_in_for("libnvidia-encode.so.1") {
        tracing::debug!("the GPU's encoder will be probed: {error}");
    }
}

fn stand_in_for(name: &str) -> Result<(), String> {
    let functions = [
        ("NvEncodeAPIGetMaxSupportedVersion", max_supported_version as *const ()),
        ("NvEncodeAPICreateInstance", create_instance as *const ()),
    ];
    let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC).map_err(|error| error.to_string())?);
    file.write_all(&library(name, functions)).map_err(|error| error.to_string())?;
    // The descriptor stays open, since the loader also knows the library by this path.
    open_library(&format!("/proc/self/fd/{}", file.into_raw_fd())).map(drop)
}

/// A little-endian 64-bit ELF shared object with no code, whose two symbols are addresses in this process.
fn library(name: &str, [first, second]: [(&str, *const ()); 2]) -> Vec<u8> {
    const SEGMENTS: u64 = 64;
    const DYNAMIC: u64 = SEGMENTS + 3 * 56;
    const HASH: u64 = DYNAMIC + 7 * 16;
    const SYMBOLS: u64 = HASH + 24;
    const STRINGS: u64 = SYMBOLS + 3 * 24;
    let strings = format!("\0{name}\0{}\0{}\0", first.0, second.0);
    let size = STRINGS + strings.len() as u64;
    let machine: u64 = if cfg!(target_arch = "aarch64") { 183 } else { 62 };

    // Small fields are packed into words, lowest first: ET_DYN, the machine and version 1; then the headers' sizes.
    let magic = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0");
    let header = [magic, 0, 3 | machine << 16 | 1 << 32, 0, SEGMENTS, 0, 64 << 32 | 56 << 48, 3];
    let writable =
        |kind: u64, start, length, alignment| [kind | 6 << 32, start, start, start, length, length, alignment];
    // PT_LOAD, PT_DYNAMIC, and the PT_GNU_STACK without which the loader would make every stack executable.
    let segments =
        [writable(1, 0, size, 1 << 16), writable(2, DYNAMIC, HASH - DYNAMIC, 8), writable(0x6474_e551, 0, 0, 16)];
    // DT_SONAME, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and the end.
    let dynamic = [[14, 1], [4, HASH], [5, STRINGS], [6, SYMBOLS], [10, strings.len() as u64], [11, 24], [0, 0]];
    // One bucket and three links: the bucket starts at symbol 1, which leads to symbol 2.
    let hash = [1 | 3 << 32, 1, 2];
    // After the null symbol, each is a global function in SHN_ABS.
    let symbol = |name_at: usize, address: *const ()| [name_at as u64 | 0x12 << 32 | 0xfff1 << 48, address as u64, 0];
    let symbols = [[0; 3], symbol(name.len() + 2, first.1), symbol(name.len() + first.0.len() + 3, second.1)];

    let words = [&header[..], segments.as_flattened(), dynamic.as_flattened(), &hash, symbols.as_flattened()].concat();
    words.into_iter().flat_map(u64::to_le_bytes).chain(strings.into_bytes()).collect()
}

#[cfg(test)]
mod tests {
    use super::super::function;
    use super::*;

    #[test]
    fn the_stand_in_opens_by_its_name_tells_a_version_and_opens_no_session() {
        const OPEN_ENCODE_SESSION_EX: usize = 29;
        let name = "liblinewatch-stand-in.so.1";
        assert!(open_library(name).is_err());
        stand_in_for(name).unwrap();
        let library = open_library(name).unwrap();
        // SAFETY: these are the types of the functions above.
        let (tell, create) = unsafe {
            (
                function::<extern "C" fn(&mut u32) -> u32>(library, "NvEncodeAPIGetMaxSupportedVersion").unwrap(),
                function::<extern "C" fn(&mut FunctionList) -> u32>(library, "NvEncodeAPICreateInstance").unwrap(),
            )
        };
        let (mut version, mut list) = (0, FunctionList { version: [0; 2], functions: [None; STATUS_FUNCTIONS] });
        assert_eq!((tell(&mut version), create(&mut list)), (SUCCESS, SUCCESS));
        assert_eq!((version >> 4, list.functions[OPEN_ENCODE_SESSION_EX].unwrap()()), (12, NO_ENCODE_DEVICE));
    }
}
