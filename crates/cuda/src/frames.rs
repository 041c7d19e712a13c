//! Brings a batch of frames within reach of `kernels/preprocess.cu`.

use std::sync::Arc;

use linewatch_core::frame::{Frame, PixelFormat, Pixels, Plane};
use linewatch_model::contract::Input;

use crate::CudaError;
use crate::driver::{DeviceMemory, Gpu, PinnedMemory};
use crate::kernel::{Grid, Prelude, braces, literal, template};
use crate::program::{BufferId, Stage, Step, Word, Work};

/// `sizeof(FrameInfo)` in the kernel.
const INFO_BYTES: usize = 128;

/// The step that fills `target` from the table of frames at `table`.
pub fn preprocess_step(input: &Input, target: BufferId, table: u64) -> Step {
    const THREADS: usize = 256;
    let kernel = Prelude::default()
        .ints(&[("WIDTH", input.width), ("HEIGHT", input.height), ("BGR", input.bgr.into())])
        .text("PADDING", literal(input.padding))
        .text("SCALE", braces(input.scale.map(literal)))
        .text("OFFSET", braces(input.offset.map(literal)))
        .kernel(template!("preprocess"), 2, THREADS, Grid::new(input.width * input.height, THREADS), 0);
    let words = vec![Word::start_of(target), Word::Table(table, INFO_BYTES)];
    Step { stage: Stage::Preprocess, ..Step::new("preprocess", Work::Fixed(kernel), words) }
}

/// Pinned memory and its twin on the GPU.
struct Staging {
    host: PinnedMemory,
    device: DeviceMemory,
}

impl Staging {
    fn new(gpu: &Arc<Gpu>, size: usize) -> Result<Self, CudaError> {
        Ok(Self { host: PinnedMemory::new(gpu, size)?, device: DeviceMemory::new(gpu, size)? })
    }
}

/// The table that describes a batch, and room for the frames that arrive in host memory.
pub struct Frames {
    gpu: Arc<Gpu>,
    table: Staging,
    /// One for each place in the batch. It grows to the largest frame seen and is then never reallocated.
    uploads: Vec<Option<Staging>>,
}

impl Frames {
    pub fn new(gpu: &Arc<Gpu>, max_batch: usize) -> Result<Self, CudaError> {
        let uploads = std::iter::repeat_with(|| None).take(max_batch).collect();
        Ok(Self { gpu: gpu.clone(), table: Staging::new(gpu, max_batch * INFO_BYTES)?, uploads })
    }

    pub fn table_address(&self) -> u64 {
        self.table.device.address()
    }

    /// Queues the copies for one pass. The pass before must be over.
    pub fn queue(&mut self, frames: &[Frame<'_>], input: &Input) -> Result<(), CudaError> {
        frames.iter().try_for_each(Frame::validate)?;
        for (place, frame) in frames.iter().enumerate() {
            let planes = match &frame.pixels {
                Pixels::Device(planes) => *planes,
                Pixels::Host(planes) => self.upload(place, frame, planes)?,
            };
            describe(frame, &planes, input, &mut self.table.host.bytes_mut()[place * INFO_BYTES..][..INFO_BYTES]);
        }
        Ok(self.table.device.queue_upload(&self.table.host, frames.len() * INFO_BYTES)?)
    }

    fn upload(
        &mut self,
        place: usize,
        frame: &Frame<'_>,
        planes: &[Plane<&[u8]>; 3],
    ) -> Result<[Plane<u64>; 3], CudaError> {
        let sizes = || frame.format.plane_sizes(frame.width, frame.height);
        let total = sizes().map(|(row_bytes, rows)| row_bytes * rows).sum();
        let roomy = self.uploads[place].take().filter(|staging| staging.device.size() >= total);
        let staging = self.uploads[place].insert(roomy.map_or_else(|| Staging::new(&self.gpu, total), Ok)?);
        let mut uploaded = [Plane::default(); 3];
        let mut start = 0;
        for ((plane, on_gpu), (row_bytes, rows)) in planes.iter().zip(&mut uploaded).zip(sizes()) {
            let packed = &mut staging.host.bytes_mut()[start..][..row_bytes * rows];
            for (to, from) in packed.chunks_mut(row_bytes).zip(plane.data.chunks(plane.stride)) {
                to.copy_from_slice(&from[..row_bytes]);
            }
            *on_gpu = Plane { data: staging.device.address() + start as u64, stride: row_bytes };
            start += row_bytes * rows;
        }
        staging.device.queue_upload(&staging.host, total)?;
        Ok(uploaded)
    }
}

/// Writes the kernel's `FrameInfo`.
fn describe(frame: &Frame<'_>, planes: &[Plane<u64>; 3], input: &Input, info: &mut [u8]) {
    let format = match frame.format {
        PixelFormat::Nv12 => 0,
        PixelFormat::P010 => 1,
        PixelFormat::I420 => 2,
        PixelFormat::Rgb => 3,
        PixelFormat::Rgba => 4,
        PixelFormat::Gray => 5,
    };
    let size = frame.upright_size();
    let turn = frame.orientation;
    let placed = input.place(size);
    let numbers = planes
        .iter()
        .map(|plane| plane.stride as u32)
        .chain([format, size.0, size.1])
        .chain([turn.transpose, turn.mirror_x, turn.mirror_y].map(u32::from))
        .chain([placed.left, placed.top, placed.width, placed.height])
        .chain(frame.colorimetry.yuv_to_rgb().into_iter().flatten().map(f32::to_bits));
    let bytes = planes.iter().flat_map(|plane| plane.data.to_ne_bytes()).chain(numbers.flat_map(u32::to_ne_bytes));
    info.iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
}
