//! NVRTC accepts every kernel for Orin, Hopper and Thor.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use linewatch_core::detector::Thresholds;

use super::fusion::orin;
use super::{cases, detection, shapes};
use crate::compile::{Nvrtc, compile_all};
use crate::engine::{Setup, detector_program};
use crate::lower::Precision::{Half, Single};
use crate::lower::lower;

/// Of each kernel's specialisations, this many are compiled, spread evenly, and one for each optional part.
const SAMPLES: usize = 2;

#[test]
fn every_kernel_compiles_for_orin_hopper_and_thor() {
    let opened = Nvrtc::open(13000);
    let is_named = std::env::var_os("LINEWATCH_NVRTC").is_some_and(|path| !path.is_empty());
    let is_required = is_named || std::env::var_os("LINEWATCH_TEST_STRICT").is_some();
    let Ok(nvrtc) = opened.inspect_err(|error| assert!(!is_required, "{error}")) else {
        let _ = writeln!(std::io::stderr(), "SKIPPED kernel compilation: LINEWATCH_NVRTC names no NVRTC");
        return;
    };
    let networks = cases::all().into_iter().flat_map(|(_, graph)| [lower(&graph, Half), lower(&graph, Single)]);
    let detectors = detection::heads().into_iter().chain(shapes::heads());
    let detectors = detectors
        .map(|(graph, contract)| detector_program(&graph, &contract, Thresholds::default(), super::PLAIN, [0, 0]));
    let mut kernels = BTreeMap::from([("ceiling.cu".to_owned(), crate::ceilings::kernels(8).to_vec())]);
    let gated = super::serving::two_branches();
    let setup = Setup { is_gated: true, ..super::PLAIN };
    let gated = detector_program(&gated.graph, &gated.contract, Thresholds::default(), setup, [0, 0]);
    for step in networks.chain(detectors).chain([gated]).flat_map(|program| program.unwrap().steps) {
        let kernel = match step.work.tiled() {
            Ok(layer) => layer.kernel(&layer.ranked_tiles(1, &orin())[0], &orin()),
            Err(kernel) => kernel.clone(),
        };
        kernels.entry(format!("{}.cu", kernel.entry)).or_default().push(kernel);
    }
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../kernels")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    assert_eq!(names.filter(|name| name.ends_with(".cu")).collect::<BTreeSet<_>>(), kernels.keys().cloned().collect());

    let mut sample: Vec<_> = kernels.values().flat_map(|all| all.iter().step_by(all.len().div_ceil(SAMPLES))).collect();
    for part in ["LEAD", "LEAD_IS_DEPTHWISE", "TAIL", "INTEGERS", "NORMALISED", "GATED", "BIASED"] {
        let has_it = |kernel: &&crate::kernel::Kernel| kernel.source.contains(&format!("#define {part} 1"));
        sample.push(kernels.values().flatten().find(has_it).unwrap());
    }
    for architecture in [87, 90, 110] {
        let cubins =
            compile_all(&nvrtc, &sample, architecture).unwrap_or_else(|error| panic!("sm_{architecture}: {error}"));
        assert!(cubins.iter().all(|cubin| cubin.starts_with(b"\x7fELF")));
    }
}
