//! Chooses each layer's tile: by timing, from the cache, or by the cost model.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::CudaError;
use crate::compile::{self, Cache};
use crate::driver::{Device, DeviceMemory, Function, Gpu, Launch, Replay, Timer};
use crate::network::{Loaded, Network};
use crate::tiled::{Tile, Tiled};

/// The tiles tried for each layer and batch size.
const TRIALS: usize = 16;

fn key(layer: &dyn Tiled, batch: usize, device: &Device) -> String {
    // The kernel's text is part of the key, so a release that changes it never inherits a stale choice.
    format!("tile {} {} {batch} {}\n{}", device.name, device.sms, layer.key(), layer.template().text)
}

fn tuned_tile(layer: &dyn Tiled, batch: usize, device: &Device, cache: &Cache) -> Option<Tile> {
    serde_json::from_slice(&cache.get(&key(layer, batch, device))?).ok()
}

pub fn best_known_tile(layer: &dyn Tiled, batch: usize, device: &Device, cache: &Cache) -> Option<Tile> {
    tuned_tile(layer, batch, device, cache).or_else(|| layer.ranked_tiles(batch, device).first().copied())
}

/// The model's favourites, thinned so that near-twins do not crowd out other shapes of block.
fn shortlist(layer: &dyn Tiled, batch: usize, device: &Device) -> Vec<Tile> {
    let mut chosen: Vec<Tile> = Vec::new();
    for tile in layer.ranked_tiles(batch, device) {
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

/// A layer for which the cache has no choice.
pub struct Untuned<'a> {
    step: usize,
    layer: &'a dyn Tiled,
    maps: usize,
}

/// One step for each such layer.
pub fn untuned<'a>(network: &'a Network, batch: usize, cache: &Cache) -> Vec<Untuned<'a>> {
    let mut seen = HashSet::new();
    let steps = network.program.steps.iter().enumerate();
    let layers =
        steps.filter_map(|(step, it)| Some(Untuned { step, layer: it.work.tiled().ok()?, maps: batch * it.maps }));
    let is_new = |it: &Untuned<'_>| {
        seen.insert((it.layer.key(), it.maps)) && tuned_tile(it.layer, it.maps, network.gpu.device(), cache).is_none()
    };
    layers.filter(is_new).collect()
}

impl Untuned<'_> {
    /// The launches with this tile, and their weights.
    fn trial(
        &self,
        network: &Network,
        batch: usize,
        tile: &Tile,
        function: Arc<Function>,
    ) -> Result<(Vec<Launch>, DeviceMemory), CudaError> {
        let (weights, address) =
            DeviceMemory::holding(&network.gpu, [self.layer.weights(tile).as_slice()].into_iter())?;
        let grid = self.layer.kernel(tile, network.gpu.device()).grid;
        Ok((network.step_launches(self.step, &Loaded { function, grid, weights: address[0] }, batch), weights))
    }

    /// Among equals the first wins, which is the cost model's favourite.
    fn keep_fastest(&self, tiles: &[Tile], times: &[Duration], device: &Device, cache: &Cache) {
        if let Some((tile, _)) = tiles.iter().zip(times).min_by_key(|(_, time)| **time) {
            cache.put(&key(self.layer, self.maps, device), &serde_json::to_vec(tile).unwrap_or_default());
        }
    }
}

/// Times the shortlist of every untuned layer, and stores the winners. It takes all cores and the whole GPU.
pub fn tune(network: &Network, batch: usize, cache: &Cache) -> Result<(), CudaError> {
    let device = network.gpu.device();
    let layers = untuned(network, batch, cache);
    let shortlists: Vec<_> = layers.iter().map(|it| shortlist(it.layer, it.maps, device)).collect();
    let kernels =
        layers.iter().zip(&shortlists).flat_map(|(it, tiles)| tiles.iter().map(|tile| it.layer.kernel(tile, device)));
    let mut functions = compile::load(&network.gpu, None, &kernels.collect::<Vec<_>>())?.into_iter();
    for (layer, tiles) in layers.iter().zip(&shortlists) {
        let mut times = Vec::new();
        for (tile, function) in tiles.iter().zip(&mut functions) {
            let (launches, _weights) = layer.trial(network, batch, tile, function)?;
            times.push(time_alone(&network.gpu, &launches)?);
        }
        layer.keep_fastest(tiles, &times, device, cache);
    }
    Ok(())
}

/// The same on one core, and in a few launches at a time, beside engines that serve. `wait` is called before each
/// piece of work. If it gives `false`, so does this, at once.
pub fn tune_in_pauses(
    network: &Network,
    batch: usize,
    cache: &Cache,
    mut wait: impl FnMut() -> bool,
) -> Result<bool, CudaError> {
    const CHAIN: usize = 2;
    const ROUNDS: usize = 5;
    /// On a GPU that never pauses for long enough, a layer keeps the cost model's tile.
    const ATTEMPTS: usize = 30;
    let gpu = &network.gpu;
    for layer in untuned(network, batch, cache) {
        let tiles = shortlist(layer.layer, layer.maps, gpu.device());
        let mut trials = Vec::new();
        for tile in &tiles {
            if !wait() {
                return Ok(false);
            }
            let function = compile::load(gpu, None, &[layer.layer.kernel(tile, gpu.device())])?.remove(0);
            let (launches, weights) = layer.trial(network, batch, tile, function)?;
            trials.push((chain(gpu, &launches, CHAIN)?, weights));
        }
        // The tiles take turns, so that a change of the GPU's clock favours none.
        let mut times = vec![Duration::MAX; tiles.len()];
        for number in (0..tiles.len()).cycle().take(ROUNDS * tiles.len()) {
            for _ in 0..ATTEMPTS {
                if !wait() {
                    return Ok(false);
                }
                if let Some(time) = undisturbed(|| Timer::new(gpu).time(&trials[number].0, 1)).transpose()? {
                    times[number] = times[number].min(time[0]);
                    break;
                }
                std::thread::sleep(Duration::from_millis(3));
            }
        }
        layer.keep_fastest(&tiles, &times, gpu.device(), cache);
    }
    Ok(true)
}

/// Puts the cost model's tiles in the place of the tuned ones, so that they are not tuned again either.
pub fn forget(network: &Network, batch: usize, cache: &Cache) {
    let device = network.gpu.device();
    for (number, step) in network.program.steps.iter().enumerate() {
        let Ok(layer) = step.work.tiled() else { continue };
        let maps = batch * step.maps;
        let layer = Untuned { step: number, layer, maps };
        layer.keep_fastest(&layer.layer.ranked_tiles(maps, device), &[Duration::ZERO], device, cache);
    }
}

/// The passes of all engines that have begun, and that have ended. The GPU is the whole process's, and so are these.
static BEGUN: AtomicU64 = AtomicU64::new(0);
static ENDED: AtomicU64 = AtomicU64::new(0);

/// While this lives, an engine is using the GPU.
pub struct Pass(());

impl Pass {
    pub fn begin() -> Self {
        BEGUN.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        ENDED.fetch_add(1, Ordering::SeqCst);
    }
}

/// The result of `work`, unless a pass was under way before it, or began during it.
fn undisturbed<T>(work: impl FnOnce() -> T) -> Option<T> {
    let ended = ENDED.load(Ordering::SeqCst);
    let is_idle = || BEGUN.load(Ordering::SeqCst) == ended;
    is_idle().then(work).filter(|_| is_idle())
}

/// Each launch `length` times in a row, beside the others.
fn chain(gpu: &Arc<Gpu>, launches: &[Launch], length: usize) -> Result<Replay, CudaError> {
    let count = launches.len();
    let link =
        |at: usize| Launch { after: at.checked_sub(count).into_iter().collect(), ..launches[at % count].clone() };
    Ok(Replay::record(gpu, &(0..length * count).map(link).collect::<Vec<_>>())?)
}

/// What one step's launches add to a chain in a CUDA graph: the best of a few rounds.
pub fn time_alone(gpu: &Arc<Gpu>, launches: &[Launch]) -> Result<Duration, CudaError> {
    const CHAIN: usize = 16;
    const ROUNDS: usize = 4;
    let times = Timer::new(gpu).time(&chain(gpu, launches, CHAIN)?, ROUNDS)?;
    Ok(times.into_iter().min().unwrap_or_default() / CHAIN as u32)
}
