//! Chooses each convolution's tile: by timing when asked to, and otherwise from the cache or the cost model.

use std::collections::HashSet;
use std::time::Duration;

use crate::CudaError;
use crate::compile::{self, Cache};
use crate::conv::{Conv, ConvShape, Tile, ranked_tiles};
use crate::driver::{Device, DeviceMemory, Gpu, Launch, Replay, Timer};
use crate::network::Network;
use crate::program::Work;

/// The tiles tried for each layer and batch size.
const TRIALS: usize = 16;

fn key(shape: &ConvShape, batch: usize, device: &Device) -> String {
    // The kernel's text is part of the key, so a release that changes it never inherits a stale choice.
    format!("tile {} {} {batch} {}\n{}", device.name, device.sms, shape.key(), crate::kernel::template!("conv").text)
}

fn tuned_tile(shape: &ConvShape, batch: usize, device: &Device, cache: &Cache) -> Option<Tile> {
    serde_json::from_slice(&cache.get(&key(shape, batch, device))?).ok()
}

pub fn best_known_tile(shape: &ConvShape, batch: usize, device: &Device, cache: &Cache) -> Option<Tile> {
    tuned_tile(shape, batch, device, cache).or_else(|| ranked_tiles(shape, batch, device).first().copied())
}

/// The model's favourites, thinned so that near-twins do not crowd out other shapes of block.
fn shortlist(shape: &ConvShape, batch: usize, device: &Device) -> Vec<Tile> {
    let mut chosen: Vec<Tile> = Vec::new();
    for tile in ranked_tiles(shape, batch, device) {
        let same_block =
            || chosen.iter().filter(|other| other.size == tile.size && other.channels() == tile.channels());
        let same_warps = same_block().filter(|other| (other.m_tiles, other.n_tiles) == (tile.m_tiles, tile.n_tiles));
        if same_block().count() < 4 && same_warps.count() < 2 {
            chosen.push(tile);
        }
        if chosen.len() == TRIALS {
            break;
        }
    }
    chosen
}

/// Times the shortlist of every convolution that the cache has no choice for, and stores the winners.
pub fn tune(network: &Network, batch: usize, cache: &Cache) -> Result<(), CudaError> {
    let gpu = &network.gpu;
    let mut seen = HashSet::new();
    let device = gpu.device();
    let mut layers: Vec<(usize, &Conv, Vec<Tile>)> = Vec::new();
    for (number, step) in network.program.steps.iter().enumerate() {
        if let Work::Conv(conv) = &step.work
            && seen.insert(conv.shape.key())
            && tuned_tile(&conv.shape, batch, device, cache).is_none()
        {
            layers.push((number, conv, shortlist(&conv.shape, batch, device)));
        }
    }
    let kernels: Vec<_> = layers
        .iter()
        .flat_map(|(_, conv, tiles)| tiles.iter().map(|tile| tile.kernel(&conv.shape, device.shared_per_sm)))
        .collect();
    let mut loaded = compile::load(gpu, None, &kernels)?.into_iter().zip(&kernels);

    for (step, conv, tiles) in layers {
        let mut timed = Vec::new();
        for (tile, (function, kernel)) in tiles.into_iter().zip(&mut loaded) {
            let (_weights, address) = DeviceMemory::holding(gpu, [tile.pack(conv).as_slice()].into_iter())?;
            timed.push((time_alone(gpu, &network.launch_with(step, function, kernel.grid, address[0], batch))?, tile));
        }
        if let Some((_, tile)) = timed.into_iter().min_by_key(|(time, _)| *time) {
            cache.put(&key(&conv.shape, batch, device), &serde_json::to_vec(&tile).unwrap_or_default());
        }
    }
    Ok(())
}

/// What one launch adds to a chain in a CUDA graph: the best of a few rounds.
pub fn time_alone(gpu: &std::sync::Arc<Gpu>, launch: &Launch) -> Result<Duration, CudaError> {
    const CHAIN: usize = 16;
    const ROUNDS: usize = 4;
    let link = |at: usize| Launch { after: at.checked_sub(1).into_iter().collect(), ..launch.clone() };
    let replay = Replay::record(gpu, &(0..CHAIN).map(link).collect::<Vec<_>>())?;
    Ok(Timer::new(gpu).time(&replay, ROUNDS)?.into_iter().min().unwrap_or_default() / CHAIN as u32)
}
