//! Brings a batch of frames within reach of `kernels/preprocess.cu`.

use std::sync::Arc;

use linewatch_core::frame::{Frame, PixelFormat, Pixels, Plane};
use linewatch_model::contract::Input;

use crate::CudaError;
use crate::driver::{DeviceMemory, Gpu, PinnedMemory};
use crate::kernel::{Grid, Prelude, braces, literal, template};
use crate::program::{BufferId, Stage, Step, Word, Work};

/// `sizeof(FrameInfo)` in the kernel.
const INFO_BYTES: usize = 152;

/// The step that fills `target` from the table of frames at `table`.
pub fn preprocess_step(input: &Input, target: BufferId, table: u64) -> Step {
    const THREADS: usize = 128;
    const RUN: usize = 8;
    let kernel = Prelude::default()
        .ints(&[("WIDTH", input.width), ("HEIGHT", input.height), ("BGR", input.bgr.into()), ("RUN", RUN)])
        .text("PADDING", literal(input.padding))
        .text("SCALE", braces(input.scale.map(literal)))
        .text("OFFSET", braces(input.offset.map(literal)))
        .kernel(template!("preprocess"), 2, THREADS, Grid::new(input.width * input.height.div_ceil(RUN), THREADS), 0);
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

/// For each of three channels: its plane, its first byte there, and the bytes from one sample to the next.
fn channels(format: PixelFormat) -> [[usize; 3]; 3] {
    match format {
        PixelFormat::Nv12 => [[0, 0, 1], [1, 0, 2], [1, 1, 2]],
        PixelFormat::P010 => [[0, 0, 2], [1, 0, 4], [1, 2, 4]],
        PixelFormat::I420 => [[0, 0, 1], [1, 0, 1], [2, 0, 1]],
        PixelFormat::Rgb => [[0, 0, 3], [0, 1, 3], [0, 2, 3]],
        PixelFormat::Rgba => [[0, 0, 4], [0, 1, 4], [0, 2, 4]],
        PixelFormat::Gray => [[0, 0, 1]; 3],
    }
}

/// Writes the kernel's `FrameInfo`.
fn describe(frame: &Frame<'_>, planes: &[Plane<u64>; 3], input: &Input, info: &mut [u8]) {
    let turn = frame.orientation;
    let channel = |[plane, first, step]: [usize; 3]| {
        let Plane { data, stride } = planes[plane];
        let steps = if turn.transpose { [stride, step] } else { [step, stride] };
        let numbers =
            [steps[0] as u32, steps[1] as u32, (plane > 0).into(), (frame.format == PixelFormat::P010).into()];
        (data + first as u64).to_ne_bytes().into_iter().chain(numbers.into_iter().flat_map(u32::to_ne_bytes))
    };
    let to_rgb = match frame.format {
        PixelFormat::Nv12 | PixelFormat::P010 | PixelFormat::I420 => frame.colorimetry.yuv_to_rgb(),
        PixelFormat::Rgb | PixelFormat::Rgba | PixelFormat::Gray => {
            [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]]
        }
    };
    let size = frame.upright_size();
    let placed = input.place(size);
    let numbers = [size.0, size.1, turn.mirror_x.into(), turn.mirror_y.into()]
        .into_iter()
        .chain([placed.left, placed.top, placed.width, placed.height])
        .chain(to_rgb.into_iter().flatten().map(|factor| (factor / 255.0).to_bits()));
    let bytes = channels(frame.format).into_iter().flat_map(channel).chain(numbers.flat_map(u32::to_ne_bytes));
    info.iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
}
