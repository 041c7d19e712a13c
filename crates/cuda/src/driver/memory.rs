//! Memory on the GPU, and pinned memory that both sides reach.

use std::sync::Arc;

use cudarc::driver::{DriverError, result, sys};

use super::{Gpu, exclusively};

/// Kernels read in whole 16-byte pieces, and allocations start on this boundary.
const GRANULE: usize = 256;

#[derive(Debug)]
pub struct DeviceMemory {
    gpu: Arc<Gpu>,
    address: u64,
    size: usize,
}

impl DeviceMemory {
    /// Memory whose contents are undefined.
    pub fn new(gpu: &Arc<Gpu>, size: usize) -> Result<Self, DriverError> {
        gpu.bind()?;
        // SAFETY: the context is bound, and the host never reads the memory through a pointer.
        let address = unsafe { result::malloc_sync(size.max(1).next_multiple_of(GRANULE)) }?;
        Ok(Self { gpu: gpu.clone(), address, size })
    }

    /// One allocation that holds every piece, and the address of each.
    pub fn holding<'a>(
        gpu: &Arc<Gpu>,
        pieces: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(Self, Vec<u64>), DriverError> {
        let mut bytes = Vec::new();
        let mut offsets = Vec::new();
        for piece in pieces {
            offsets.push(bytes.len() as u64);
            bytes.extend_from_slice(piece);
            bytes.resize(bytes.len().next_multiple_of(GRANULE), 0);
        }
        let memory = Self::new(gpu, bytes.len())?;
        memory.write(0, &bytes)?;
        let addresses = offsets.into_iter().map(|offset| memory.address + offset).collect();
        Ok((memory, addresses))
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn size(&self) -> usize {
        self.size
    }

    fn span(&self, offset: usize, length: usize) -> Result<u64, DriverError> {
        self.gpu.bind()?;
        let fits = offset + length <= self.size;
        fits.then_some(self.address + offset as u64).ok_or(DriverError(sys::CUresult::CUDA_ERROR_INVALID_VALUE))
    }

    /// Copies after the work queued so far, and waits.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), DriverError> {
        // SAFETY: the span is inside the allocation, and `bytes` is borrowed until the copy is done.
        unsafe { result::memcpy_htod_async(self.span(offset, bytes.len())?, bytes, self.gpu.stream) }?;
        self.gpu.wait()
    }

    /// Copies after the work queued so far, and waits.
    pub fn read(&self, offset: usize, length: usize) -> Result<Vec<u8>, DriverError> {
        let mut bytes = vec![0; length];
        // SAFETY: the span is inside the allocation, and `bytes` is not touched until the copy is done.
        unsafe { result::memcpy_dtoh_async(&mut bytes, self.span(offset, length)?, self.gpu.stream) }?;
        self.gpu.wait().map(|()| bytes)
    }

    /// Queues a copy of the start of `staged`, which must not be changed before the next wait.
    pub fn queue_upload(&self, staged: &PinnedMemory, length: usize) -> Result<(), DriverError> {
        // SAFETY: both spans are checked, and the driver finishes queued copies before it frees pinned memory.
        unsafe { result::memcpy_htod_async(self.span(0, length)?, &staged.bytes()[..length], self.gpu.stream) }
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        let _turn = exclusively();
        // SAFETY: the address is this allocation's, and the driver waits for the work that uses it.
        let _ = self.gpu.bind().and_then(|()| unsafe { result::free_sync(self.address) });
    }
}

/// Page-locked host memory. Its owner touches it only while none of its work is queued.
#[derive(Debug)]
pub struct PinnedMemory {
    gpu: Arc<Gpu>,
    host: *mut u8,
    device_address: u64,
    size: usize,
}

// SAFETY: the allocation is owned, and access follows the borrow of `self`.
unsafe impl Send for PinnedMemory {}

impl PinnedMemory {
    pub fn new(gpu: &Arc<Gpu>, size: usize) -> Result<Self, DriverError> {
        gpu.bind()?;
        // SAFETY: the allocation has `size` bytes, which are zeroed before anything reads them.
        unsafe {
            let host = result::malloc_host(size.max(1), sys::CU_MEMHOSTALLOC_DEVICEMAP)?;
            let mut memory = Self { gpu: gpu.clone(), host: host.cast(), device_address: 0, size };
            memory.host.write_bytes(0, size);
            sys::cuMemHostGetDevicePointer_v2(&raw mut memory.device_address, host, 0).result()?;
            Ok(memory)
        }
    }

    /// Where kernels find it.
    pub fn device_address(&self) -> u64 {
        self.device_address
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `size` initialised bytes live as long as `self`.
        unsafe { std::slice::from_raw_parts(self.host, self.size) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.host, self.size) }
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        let _turn = exclusively();
        // SAFETY: the pointer is this allocation's, and no borrow of it is left.
        let _ = self.gpu.bind().and_then(|()| unsafe { result::free_host(self.host.cast()) });
    }
}
