//! A small grey copy of a picture, which its checks judge.

use linewatch_core::frame::PixelFormat;

/// The brightness of sampled rows. The top and bottom eighths are left out: cameras print the time there.
pub(crate) struct Levels {
    /// Row by row.
    pub cells: Vec<u8>,
    pub columns: usize,
}

impl Levels {
    /// Averages each row into at least `width` cells, if it has that many pixels.
    pub fn of(rows: &[u8], row_bytes: usize, format: PixelFormat, width: usize) -> Self {
        // Green stands in for the brightness of RGB, and the high byte for a 16-bit sample.
        let (pixel_bytes, brightness) = match format {
            PixelFormat::Nv12 | PixelFormat::I420 | PixelFormat::Gray => (1, 0),
            PixelFormat::P010 => (2, 1),
            PixelFormat::Rgb => (3, 1),
            PixelFormat::Rgba => (4, 1),
        };
        let cell_pixels = (row_bytes / pixel_bytes / width).max(1);
        let margin = rows.len() / row_bytes / 8 * row_bytes;
        let mut cells = Vec::new();
        for row in rows[margin..rows.len() - margin].chunks_exact(row_bytes) {
            cells.extend(row.chunks_exact(cell_pixels * pixel_bytes).map(|cell| {
                let sum: usize = cell.chunks_exact(pixel_bytes).map(|pixel| usize::from(pixel[brightness])).sum();
                (sum / cell_pixels) as u8
            }));
        }
        Self { cells, columns: row_bytes / pixel_bytes / cell_pixels }
    }

    pub fn rows(&self) -> usize {
        self.cells.len() / self.columns
    }
}
