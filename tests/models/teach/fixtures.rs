//! Small backbones with random weights, and pictures of a striped part.

use std::fs;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;

pub const WIDTH: usize = 256;
pub const HEIGHT: usize = 192;
/// The middle of a defective part's spot.
pub const SPOT: [usize; 2] = [176, 80];

#[derive(Default)]
struct Weights(Vec<(String, Vec<usize>, Vec<u8>)>);

impl Weights {
    /// Numbers around `middle`, spread so that a layer keeps the size of its input.
    fn add(&mut self, name: String, shape: &[usize], middle: f32) {
        let mut random = fastrand::Rng::with_seed(self.0.len() as u64);
        let spread = if shape.len() > 1 { 5.0 / (shape[1..].iter().product::<usize>() as f32).sqrt() } else { 0.1 };
        let numbers = (0..shape.iter().product::<usize>()).map(|_| middle + spread * (random.f32() - 0.5));
        self.0.push((name, shape.into(), numbers.flat_map(f32::to_le_bytes).collect()));
    }

    fn layer(&mut self, name: &str, shape: &[usize]) {
        self.add(format!("{name}.weight"), shape, f32::from(shape.len() == 1));
        self.add(format!("{name}.bias"), &shape[..1], 0.0);
    }

    fn convolution(&mut self, prefix: &str, [convolution, norm]: [&str; 2], shape: [usize; 4]) {
        self.add(format!("{prefix}{convolution}.weight"), &shape, 0.0);
        self.layer(&format!("{prefix}{norm}"), &shape[..1]);
        self.add(format!("{prefix}{norm}.running_mean"), &shape[..1], 0.0);
        self.add(format!("{prefix}{norm}.running_var"), &shape[..1], 1.0);
    }

    fn write(&self, file: &Path) {
        let views = self.0.iter().map(|it| (it.0.clone(), TensorView::new(Dtype::F32, it.1.clone(), &it.2).unwrap()));
        fs::write(file, safetensors::serialize(views, None).unwrap()).unwrap();
    }
}

pub fn write_resnet(file: &Path) {
    let mut weights = Weights::default();
    weights.convolution("", ["conv1", "bn1"], [8, 3, 7, 7]);
    for (stage, inputs, outputs) in [(1, 8, 8), (2, 8, 16), (3, 16, 32)] {
        let block = format!("layer{stage}.0.");
        weights.convolution(&block, ["conv1", "bn1"], [outputs, inputs, 3, 3]);
        weights.convolution(&block, ["conv2", "bn2"], [outputs, outputs, 3, 3]);
        weights.convolution(&block, ["downsample.0", "downsample.1"], [outputs, inputs, 1, 1]);
    }
    weights.write(file);
}

pub fn write_dinov2(file: &Path) {
    let mut weights = Weights::default();
    weights.add("embeddings.cls_token".into(), &[1, 1, 64], 0.0);
    weights.add("embeddings.position_embeddings".into(), &[1, 26, 64], 0.0);
    weights.layer("embeddings.patch_embeddings.projection", &[64, 3, 14, 14]);
    weights.layer("layernorm", &[64]);
    for block in ["encoder.layer.0", "encoder.layer.1"] {
        let attention = ["attention.query", "attention.key", "attention.value", "output.dense"];
        attention.iter().for_each(|name| weights.layer(&format!("{block}.attention.{name}"), &[64, 64]));
        for half in [1, 2] {
            weights.layer(&format!("{block}.norm{half}"), &[64]);
            weights.layer(&format!("{block}.mlp.fc{half}"), &[64, 64]);
            weights.add(format!("{block}.layer_scale{half}.lambda1"), &[64], 0.3);
        }
    }
    weights.write(file);
}

/// RGB pixels. Each seed shifts the stripes and has its own noise.
pub fn part(seed: u64, is_defective: bool) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let shift = random.f32() * 40.0;
    let pixel = |at: usize| {
        let [x, y] = [at % WIDTH, at / WIDTH];
        let grey = (110.0 + 50.0 * ((x as f32 + shift) / 6.0).sin()) as u8 + random.u8(..20);
        if is_defective && x.abs_diff(SPOT[0]).max(y.abs_diff(SPOT[1])) < 24 { [0, 255, 0] } else { [grey; 3] }
    };
    (0..WIDTH * HEIGHT).flat_map(pixel).collect()
}

pub fn write_picture(file: &Path, [width, height]: [usize; 2], rgb: &[u8]) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, linewatch_capture::encode_jpeg(rgb, width as u16, height as u16).unwrap()).unwrap();
}

/// One picture for each seed, named after it.
pub fn write_parts(folder: &Path, seeds: std::ops::Range<u64>, are_defective: bool) {
    for seed in seeds {
        write_picture(&folder.join(format!("{seed}.jpg")), [WIDTH, HEIGHT], &part(seed, are_defective));
    }
}

/// A grey video in which each of these parts stands still for three frames.
pub fn write_video(file: &Path, seeds: std::ops::Range<u64>) {
    let mut video = format!("YUV4MPEG2 W{WIDTH} H{HEIGHT} F10:1 Ip A1:1 C420\n").into_bytes();
    for seed in seeds {
        let luma = part(seed, false).into_iter().step_by(3);
        let frame: Vec<_> = b"FRAME\n".iter().copied().chain(luma).chain([128; WIDTH * HEIGHT / 2]).collect();
        video.extend(frame.repeat(3));
    }
    fs::write(file, video).unwrap();
}
