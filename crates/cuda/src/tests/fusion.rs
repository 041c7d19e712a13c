//! What lowering makes of common patterns. None of this needs a GPU.

use linewatch_model::graph::{Graph, Op, Window};

use super::net::graph;
use super::{cases, detection};
use crate::driver::Device;
use crate::engine::detector_program;
use crate::kernel::{MAX_SHARED_BYTES, PORTABLE_SHARED_BYTES};
use crate::lower::Precision::Half;
use crate::lower::lower;
use crate::program::Work;

pub fn orin() -> Device {
    Device { name: "Orin".into(), architecture: 87, sms: 8, shared_per_sm: 164 * 1024, driver: 12060 }
}

pub fn kernels(graph: &Graph) -> Vec<&'static str> {
    let entry = |work: &Work| work.tiled().map_or_else(|kernel| kernel.entry, |layer| layer.template().entry);
    lower(graph, Half).unwrap().steps.iter().map(|step| entry(&step.work)).collect()
}

#[test]
fn activations_residuals_splits_upsampling_and_concatenation_cost_no_launch() {
    // Three copies unpack the outputs. The two like readers of the concatenation merge.
    let expected = ["conv", "conv", "conv", "conv", "conv", "elementwise", "elementwise", "elementwise"];
    assert_eq!(kernels(&graph([16, 6, 10], cases::neck)), expected);
}

#[test]
fn a_picture_is_convolved_where_it_lies() {
    assert_eq!(kernels(&graph([3, 32, 32], |net, x| vec![net.conv_silu(&x, 16, 3, 2)])), ["conv", "elementwise"]);
}

#[test]
fn chained_and_parallel_max_pools_share_one_launch() {
    assert_eq!(kernels(&graph([8, 11, 14], cases::pyramid))[..3], ["conv", "pool_pyramid", "conv"]);
}

/// The code after each convolution.
pub fn epilogues(graph: &Graph) -> Vec<String> {
    let code = |work: &Work| if let Work::Conv(conv) = work { Some(conv.shape.epilogue.clone()) } else { None };
    lower(graph, Half).unwrap().steps.iter().filter_map(|step| code(&step.work)).collect()
}

#[test]
fn the_weights_halve_the_sum_for_a_silu_unless_something_else_reads_it() {
    let alone = graph([16, 5, 6], |net, x| vec![net.conv_silu(&x, 16, 3, 1)]);
    assert!(epilogues(&alone)[0].contains("silu_from_half(x0)"));
    assert!(epilogues(&graph([16, 5, 6], cases::sum_read_after_silu))[0].contains("silu(x0)"));
}

#[test]
fn a_box_head_needs_no_softmax_kernel() {
    let kernels = kernels(&graph([8, 36, 34], cases::box_head));
    assert!(!kernels.contains(&"softmax") && kernels.len() <= 7, "{kernels:?}");
}

#[test]
fn a_lacking_operator_is_named_with_its_node() {
    let graph = graph([3, 4, 4], |net, x| vec![net.op(Op::Foreign { op_type: "Mystery".into() }, &[&x], &x.1)]);
    let message = lower(&graph, Half).unwrap_err().to_string();
    assert_eq!(message, "the CUDA engine lacks the operator Mystery, which node \"node0\" needs");
}

#[test]
fn the_largest_candidate_lists_fit_the_shared_memory_of_a_desktop_gpu() {
    let top_k = lower(
        &graph([1, 80, 80], |net, x| {
            let flat = net.reshape(&x, &[1, 6400]);
            net.top_k(&flat, 1, 4096).to_vec()
        }),
        Half,
    );
    let heads = detection::heads().into_iter();
    let detectors =
        heads.map(|(graph, contract)| detector_program(&graph, &contract, Default::default(), super::PLAIN, [0, 0]));
    for step in detectors.chain([top_k]).flat_map(|program| program.unwrap().steps) {
        if let Work::Fixed(kernel) = step.work {
            assert!(kernel.shared_bytes <= PORTABLE_SHARED_BYTES, "{} takes {}", kernel.entry, kernel.shared_bytes);
        }
    }
}

#[test]
fn every_plausible_convolution_has_a_tile_that_fits_an_orin() {
    let mut rng = fastrand::Rng::with_seed(8);
    for _ in 0..60 {
        let size = [1, 1, 3, 3, 5, 7, 16][rng.usize(..7)];
        let window =
            Window { size: [size; 2], stride: [rng.usize(1..=size.max(2)); 2], dilation: [1; 2], pad: [size / 2; 2] };
        // Only a patch embedding has a window as large as 16, and it reads the picture.
        let depth = if size == 16 { 3 } else { rng.usize(1..90) };
        let input = [depth, rng.usize(1..200), rng.usize(1..200)];
        let channels = rng.usize(41..300);
        let program = lower(&graph(input, |net, x| vec![net.grouped(&x, channels, window, 1)]), Half).unwrap();
        let conv = program.steps.iter().find_map(|step| step.work.tiled().ok()).unwrap();
        let tiles = conv.ranked_tiles(rng.usize(1..9), &orin());
        assert!(
            tiles.first().is_some_and(|tile| conv.kernel(tile, &orin()).shared_bytes <= MAX_SHARED_BYTES),
            "{conv}"
        );
    }
}
