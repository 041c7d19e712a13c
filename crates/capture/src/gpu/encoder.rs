//! Keeps GStreamer's `nvcodec` plugin from probing the GPU's video encoder, which Linewatch never uses.
//!
//! Each time it is loaded, the plugin opens four encoder sessions. On a card with no encoder they take a second to
//! fail, which is half of a warm start, and there is no setting against it. But the plugin does without the encoder
//! if its library lacks the entry points, and the loader answers a request for a library with any loaded one that
//! has the same `SONAME`. So this process first loads an empty library of that name.

use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;

use rustix::fs::{MemfdFlags, memfd_create};

use super::open_library;

/// A failure only costs that second.
pub(crate) fn hide() {
    if let Err(error) = shadow("libnvidia-encode.so.1") {
        tracing::debug!("the GPU's encoder will be probed: {error}");
    }
}

fn shadow(name: &str) -> Result<(), String> {
    let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC).map_err(|error| error.to_string())?);
    file.write_all(&empty_library(name)).map_err(|error| error.to_string())?;
    // The descriptor stays open, since the loader also knows the library by this path.
    open_library(&format!("/proc/self/fd/{}", file.into_raw_fd())).map(drop)
}

/// A little-endian 64-bit ELF shared object with no code and no symbols.
fn empty_library(name: &str) -> Vec<u8> {
    const SEGMENTS: u64 = 64;
    const DYNAMIC: u64 = SEGMENTS + 3 * 56;
    const HASH: u64 = DYNAMIC + 7 * 16;
    const SYMBOLS: u64 = HASH + 16;
    const STRINGS: u64 = SYMBOLS + 24;
    let strings = format!("\0{name}\0");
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
    // A hash table of one empty bucket, and the null symbol.
    let tables = [1 | 1 << 32, 0, 0, 0, 0];

    let words = [&header[..], segments.as_flattened(), dynamic.as_flattened(), &tables].concat();
    words.into_iter().flat_map(u64::to_le_bytes).chain(strings.into_bytes()).collect()
}

#[cfg(test)]
mod tests {
    use super::super::function;
    use super::*;

    #[test]
    fn a_shadowed_library_opens_by_its_name_and_has_no_functions() {
        let name = "liblinewatch-shadowed.so.1";
        assert!(open_library(name).is_err());
        shadow(name).unwrap();
        // SAFETY: nothing is called.
        let found = unsafe { function::<extern "C" fn()>(open_library(name).unwrap(), "NvEncodeAPICreateInstance") };
        assert_eq!(found.unwrap_err(), "NvEncodeAPICreateInstance is missing");
    }
}
