//! ONNX's own operator cases, from the `onnx` Python package, through the loader and the CPU engine.
//!
//! Each must give the expected values or be refused. So must the static graph, which is what the CUDA engine runs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use linewatch_core::config::model::Family;
use linewatch_core::frame::{Frame, PixelFormat};
use linewatch_model::cpu::{CpuEngine, preprocess};
use linewatch_model::graph::EvaluateError;
use rten_onnx::onnx::ModelProto;

use super::*;

/// Operators of ordinary detectors. Refusing every case of one of them would not do.
const NEEDED: &str = "add argmax averagepool batchnorm cast clip concat conv convinteger convtranspose \
    dequantizelinear div dynamicquantizelinear einsum erf exp expand gather gelu gemm globalaveragepool gridsample \
    hardswish layer_normalization leakyrelu matmul matmulinteger maxpool mul quantizelinear reduce_max reduce_mean \
    relu reshape resize sigmoid slice softmax split sub tile top_k transpose where";

enum Outcome {
    Agrees,
    Refused(String),
    Disagrees(String),
}

/// The values that a case's file holds for its outputs.
struct Expected {
    outputs: Vec<Tensor>,
    relative: f32,
    absolute: f32,
}

impl Expected {
    fn read(bytes: &[u8]) -> Self {
        let model = ModelProto::parse_buf(bytes).unwrap();
        let number = |key| {
            let entry = model.metadata_props.iter().find(|entry| entry.key.as_deref() == Some(key));
            entry.unwrap().value.as_ref().unwrap().parse().unwrap()
        };
        let weights = model.graph.as_ref().unwrap().initializer.iter();
        let outputs = weights.filter(|tensor| tensor.name.as_ref().unwrap().starts_with("expected")).map(|tensor| {
            let shape: Vec<_> = tensor.dims.iter().map(|&size| size as usize).collect();
            let bytes = tensor.raw_data.clone().unwrap_or_default().into_inner();
            Tensor::from_floats(&shape, Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes)))
        });
        Self { outputs: outputs.collect(), relative: number("relative"), absolute: number("absolute") }
    }

    /// The first difference. The first of the model's outputs is not the case's.
    fn difference(&self, outputs: &[Tensor]) -> Option<String> {
        assert_eq!(outputs.len(), self.outputs.len() + 1);
        outputs[1..].iter().zip(&self.outputs).find_map(|(given, wanted)| {
            if given.shape != wanted.shape {
                return Some(format!("the shape {:?}, not {:?}", given.shape, wanted.shape));
            }
            let given = given.to_floats();
            let wanted = wanted.to_floats();
            let at = (0..given.len()).find(|&at| !self.is_close(given[at], wanted[at]))?;
            Some(format!("{} at {at}, not {}", given[at], wanted[at]))
        })
    }

    fn is_close(&self, given: f32, wanted: f32) -> bool {
        if wanted.is_finite() {
            (given - wanted).abs() <= self.absolute + self.relative * wanted.abs()
        } else {
            given == wanted || (given.is_nan() && wanted.is_nan())
        }
    }
}

fn try_case(bytes: &[u8]) -> Outcome {
    let config = ModelConfig {
        family: Some(Family::Classifier),
        mean: Some([0.0; 3]),
        std: Some([1.0; 3]),
        ..ModelConfig::new("")
    };
    let black = Frame::packed(PixelFormat::Gray, 1, 1, &[0]);
    let model = match Model::from_bytes(bytes, &config) {
        Ok(model) => model,
        Err(error) => return Outcome::Refused(error.to_string()),
    };
    // An engine is run once before it serves, so a failure here is a refusal too.
    let engine = CpuEngine::new(&model, config.thresholds());
    let outputs = match engine.and_then(|mut engine| engine.outputs(&black).map_err(|error| error.to_string())) {
        Ok(outputs) => outputs,
        Err(error) => return Outcome::Refused(error),
    };
    let expected = Expected::read(bytes);
    if let Some(difference) = expected.difference(&outputs) {
        return Outcome::Disagrees(format!("the CPU engine gives {difference}"));
    }
    let difference = match model.graph.evaluate(&preprocess(&black, &model.contract.input).unwrap()) {
        Ok(outputs) => expected.difference(&outputs),
        Err(EvaluateError::Foreign(_)) => None,
        Err(error) => Some(error.to_string()),
    };
    difference.map_or(Outcome::Agrees, |difference| Outcome::Disagrees(format!("the static graph gives {difference}")))
}

/// Writes the cases, unless there is no Python with the package.
fn write_cases(folder: &Path) -> bool {
    let has_onnx =
        |python: &_| Command::new(python).args(["-c", "import onnx"]).output().is_ok_and(|run| run.status.success());
    let Some(python) = std::env::var_os("LINEWATCH_TEST_PYTHON").filter(has_onnx) else {
        let reason = "LINEWATCH_TEST_PYTHON names no Python that has onnx";
        assert!(std::env::var_os("LINEWATCH_TEST_STRICT").is_none(), "LINEWATCH_TEST_STRICT allows no skip: {reason}");
        // This writes past the harness's capture of `eprintln!`.
        writeln!(std::io::stderr(), "SKIPPED the operator cases: {reason}").ok();
        return false;
    };
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/loading/operator_cases.py");
    let run = Command::new(python).arg(script).arg(folder).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    print!("{}", String::from_utf8_lossy(&run.stdout));
    true
}

#[test]
fn each_of_onnxs_operator_cases_agrees_or_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    if !write_cases(folder.path()) {
        return;
    }
    let mut agreeing = BTreeSet::new();
    let mut refused = BTreeMap::new();
    let mut disagreements = BTreeSet::new();
    for entry in std::fs::read_dir(folder.path()).unwrap() {
        let path = entry.unwrap().path();
        let file = path.file_stem().unwrap().to_str().unwrap();
        let case = file.split_once('.').unwrap().0.to_owned();
        match try_case(&std::fs::read(&path).unwrap()) {
            Outcome::Agrees => _ = agreeing.insert(case),
            Outcome::Refused(reason) => _ = refused.insert(case, reason),
            Outcome::Disagrees(how) => _ = disagreements.insert(format!("{file}: {how}")),
        }
    }
    refused.retain(|case, _| !agreeing.contains(case));
    refused.iter().for_each(|(case, reason)| println!("refused {case}: {reason}"));
    println!("{} agree and {} are refused", agreeing.len(), refused.len());
    assert!(disagreements.is_empty(), "\n{}", Vec::from_iter(disagreements).join("\n"));
    for operator in NEEDED.split_whitespace() {
        let is_its_case =
            |case: &String| format!("{case}_").starts_with(&format!("test_{operator}_")) && !case.contains("_expanded");
        assert!(agreeing.iter().any(is_its_case), "every case of {operator} is refused");
    }
}
