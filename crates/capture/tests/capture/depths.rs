//! Pictures of more than 8 bits a sample. GStreamer can write few of them, so the tests do.

use linewatch_core::config::camera::CaptureSpec;
use tempfile::TempDir;

use crate::{capture, read_all, spec};

/// Odd, so that rows are padded.
const WIDTH: usize = 15;
const HEIGHT: usize = 8;

/// One frame of 16 by 16 grey pixels, in H.265's Monochrome 12 profile.
const MONOCHROME_12: &[u8] =
    b"\0\0\0\x01\x40\x01\x0c\x01\xff\xff\x04\x08\0\0\x03\0\x99\xc8\0\0\x03\0\0\x1e\x95\x98\x09\
    \0\0\0\x01\x42\x01\x01\x04\x08\0\0\x03\0\x99\xc8\0\0\x03\0\0\x1e\xc2\x21\x11\x4a\x59\x59\xaa\xf2\xbc\x05\xb0\x20\
    \0\0\x03\0\x20\0\0\x03\x03\x21\0\0\0\x01\x44\x01\xc1\x73\xd0\x89\0\0\x01\x28\x01\xae\x3b\xce\x66";

/// A picture of one colour, given as grey, RGB or RGBA.
fn png(pixel: &[u16]) -> Vec<u8> {
    let chunk = |name: &[u8], data: &[u8]| {
        let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
        let crc = !name.iter().chain(data).fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift));
        [&(data.len() as u32).to_be_bytes(), name, data, &crc.to_be_bytes()].concat()
    };
    let row: Vec<_> = [0].into_iter().chain(pixel.repeat(WIDTH).into_iter().flat_map(u16::to_be_bytes)).collect();
    let rows = row.repeat(HEIGHT);
    let sums = rows.iter().scan(1, |sum, byte| {
        *sum = (*sum + u32::from(*byte)) % 65521;
        Some(*sum)
    });
    let adler = sums.fold(0, |adler: u32, sum| (((adler >> 16) + sum) % 65521) << 16 | sum);
    let length = rows.len() as u16;
    let stored = [&[0x78, 1, 1][..], &length.to_le_bytes(), &(!length).to_le_bytes(), &rows, &adler.to_be_bytes()];
    let header = [0, 0, 0, WIDTH as u8, 0, 0, 0, HEIGHT as u8, 16, [0, 4, 2, 6][pixel.len() - 1], 0, 0, 0];
    [b"\x89PNG\r\n\x1a\n".to_vec(), chunk(b"IHDR", &header), chunk(b"IDAT", &stored.concat()), chunk(b"IEND", b"")]
        .concat()
}

fn tiff(pixel: &[u16]) -> Vec<u8> {
    let strip: Vec<_> = pixel.repeat(WIDTH * HEIGHT).into_iter().flat_map(u16::to_le_bytes).collect();
    let colours = if pixel.len() == 1 { 1 } else { 2 };
    let fields = [(256, WIDTH), (257, HEIGHT), (258, 16), (259, 1), (262, colours), (273, 8), (277, pixel.len())];
    let fields = [&fields[..], &[(278, HEIGHT), (279, strip.len())]].concat();
    let entries = fields.iter().flat_map(|(tag, value)| [*tag, 3, 1, 0, *value as u16, 0]);
    let directory: Vec<_> = [fields.len() as u16].into_iter().chain(entries).flat_map(u16::to_le_bytes).collect();
    [b"II*\0", &(8 + strip.len() as u32).to_le_bytes()[..], &strip, &directory, &[0; 4]].concat()
}

/// The picture's one colour, and the advice about it.
fn read(file: &[u8], bit_depth: Option<u8>) -> ([u8; 3], Option<String>) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("picture");
    std::fs::write(&path, file).unwrap();
    let mut reader = capture().read(&CaptureSpec { bit_depth, ..spec(path) }).unwrap();
    let rgb = reader.next_picture().unwrap().unwrap().rgb((WIDTH, HEIGHT)).unwrap();
    assert_eq!(rgb, rgb[..3].repeat(WIDTH * HEIGHT));
    (rgb[..3].try_into().unwrap(), reader.info().advice)
}

#[test]
fn sixteen_bit_pictures_keep_their_colours() {
    let orange = [0xc8c8, 0x6464, 0x1e1e];
    for (file, colour) in [
        (png(&orange), [200, 100, 30]),
        (png(&[0xffff, 0x6464, 0x1e1e]), [255, 100, 30]),
        (png(&[0xffff, 0x6464, 0x1e1e, 0xffff]), [255, 100, 30]),
        (png(&[0xc801]), [200; 3]),
        (tiff(&orange), [200, 100, 30]),
        (tiff(&[0xc801]), [200; 3]),
    ] {
        assert_eq!(read(&file, None), (colour, None));
    }
}

#[test]
fn a_sensors_depth_can_be_set_and_is_suggested_until_it_is() {
    for (depth, file, colour) in [
        (12, png(&[200 << 4]), [200; 3]),
        (10, tiff(&[200 << 2]), [200; 3]),
        (14, png(&[200 << 6, 100 << 6, 30 << 6]), [200, 100, 30]),
    ] {
        let advice = read(&file, None).1.unwrap();
        assert!(advice.contains(&format!("bit_depth = {depth}")), "{advice}");
        assert_eq!(read(&file, Some(depth)), (colour, None));
    }
    assert_eq!(read(&tiff(&[0x0d0d, 0x0606, 0x0101]), Some(12)).0, [208, 96, 16]);
    assert_eq!(read(&png(&[0x1001]), Some(12)).0, [255; 3], "what is too bright does not wrap");
    assert_eq!(read(&png(&[0]), None), ([0; 3], None));
}

#[test]
fn an_8_bit_picture_is_brightened_only_if_it_is_the_top_half_of_a_sensors_samples() {
    let grey = |level| [format!("P5 {WIDTH} {HEIGHT} 255\n").into_bytes(), vec![level; WIDTH * HEIGHT]].concat();
    assert!(read(&grey(12), None).1.unwrap().contains("bit_depth = 12"));
    assert_eq!(read(&grey(12), Some(12)), ([192; 3], None));
    for depth in [None, Some(8), Some(12)] {
        assert_eq!(read(&grey(40), depth), ([40; 3], None));
    }
}

#[test]
fn a_pixel_format_that_gstreamer_lacks_is_refused_by_its_profile_and_crashes_nothing() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("grey.h265");
    std::fs::write(&file, MONOCHROME_12.repeat(5)).unwrap();
    let error = read_all(&spec(file), |_| ()).unwrap_err();
    assert!(error.detail.contains("video/x-h265, profile monochrome-12"), "{error}");
}
