//! What an engine must give for the probe, and how closely.
//!
//! In a quantised network the smallest difference soon rounds a number to the next level, and from there on two sound
//! engines differ by the whole noise of the rounding. That noise changes with the picture's last bits, and a fault
//! does not. So the outputs for several nearly equal pictures are averaged, and the limit follows the noise that is left.

use linewatch_core::detector::Thresholds;
use linewatch_core::frame::Frame;

use super::choices::{Choice, outputs_with};
use super::{Disagreement, MEDIAN_ERROR, ProbePicture, agreement, compare, compare_within, is_ranked};
use crate::Model;
use crate::contract::Contract;
use crate::cpu::CpuEngine;
use crate::graph::Tensor;

/// The pictures for a quantised network.
const AVERAGED: usize = 12;
/// How far a sound engine's error may exceed the noise.
const NOISE_MARGIN: f32 = 1.3;

/// The CPU engine's outputs for the probe.
#[derive(Debug, Clone)]
pub struct Reference {
    contract: Contract,
    pictures: Vec<ProbePicture>,
    expected: Vec<Tensor>,
    /// The largest median error, if the network is quantised.
    limit: Option<f32>,
}

impl Reference {
    /// Runs the model on the CPU.
    pub fn new(model: &Model) -> Result<Self, String> {
        let mut engine = CpuEngine::new(model, Thresholds::default())?;
        let run = |frame: Frame<'_>| engine.outputs(&frame).map_err(|error| error.to_string());
        Self::from_engine(&model.contract, model.graph.is_quantised(), run)
    }

    /// The same with the picks that an engine's TopK nodes made for the last of [`Self::frames`]. It fails if those are
    /// not as good as the CPU's own.
    pub fn with_choices(model: &Model, choices: &[Choice]) -> Result<Self, String> {
        let run = |frame: Frame<'_>| outputs_with(model, &frame, choices);
        Self::from_engine(&model.contract, model.graph.is_quantised(), run)
    }

    /// Takes the outputs that `run` gives as the right ones.
    pub fn from_engine<E>(
        contract: &Contract,
        is_quantised: bool,
        mut run: impl FnMut(Frame<'_>) -> Result<Vec<Tensor>, E>,
    ) -> Result<Self, E> {
        let picture = ProbePicture::new(&contract.input);
        if !is_quantised {
            let expected = run(picture.frame())?;
            return Ok(Self { contract: contract.clone(), pictures: vec![picture], expected, limit: None });
        }
        // Rows that the network ranks change places, so they cannot be averaged.
        let count = if is_ranked(contract) { 2 } else { AVERAGED };
        let mut pictures: Vec<_> = (0..count).map(|seed| picture.with_noise(seed as u32)).collect();
        let mut outputs = pictures.iter().map(|picture| run(picture.frame())).collect::<Result<Vec<_>, E>>()?;
        let (first, second) = outputs.split_at(count / 2);
        let mut noise = agreement(contract, &mean(first), &mean(second)).map_or(0.0, |(_, median_error)| median_error);
        if is_ranked(contract) {
            pictures.truncate(1);
            outputs.truncate(1);
        } else {
            noise /= std::f32::consts::SQRT_2;
        }
        let limit = Some(MEDIAN_ERROR.max(NOISE_MARGIN * noise));
        Ok(Self { contract: contract.clone(), pictures, expected: mean(&outputs), limit })
    }

    /// The pictures that an engine must be shown.
    pub fn frames(&self) -> impl Iterator<Item = Frame<'_>> {
        self.pictures.iter().map(ProbePicture::frame)
    }

    /// Judges an engine's outputs for each of [`Self::frames`].
    pub fn judge(&self, outputs: &[Vec<Tensor>]) -> Result<(), Disagreement> {
        match self.limit {
            Some(limit) => compare_within(&self.contract, &self.expected, &mean(outputs), limit),
            None => compare(&self.contract, &self.expected, &mean(outputs)),
        }
    }

    /// The same for an engine that quantises a network by a table of its own, unless the network is quantised already.
    pub fn judge_calibrated(&self, outputs: &[Vec<Tensor>]) -> Result<(), Disagreement> {
        compare_within(&self.contract, &self.expected, &mean(outputs), self.limit.unwrap_or(MEDIAN_ERROR))
    }

    /// The share of rows within the tolerance and the median error, on which [`Self::judge`] decides, and its limit.
    pub fn measure(&self, outputs: &[Vec<Tensor>]) -> Result<[f32; 3], Disagreement> {
        let (share, median_error) = agreement(&self.contract, &self.expected, &mean(outputs))?;
        Ok([share, median_error, self.limit.unwrap_or(MEDIAN_ERROR)])
    }
}

fn mean(runs: &[Vec<Tensor>]) -> Vec<Tensor> {
    let output = |(number, first): (usize, &Tensor)| {
        let mut sums = vec![0.0; first.shape.iter().product()];
        for run in runs {
            sums.iter_mut()
                .zip(run[number].to_floats().iter())
                .for_each(|(sum, item)| *sum += item / runs.len() as f32);
        }
        Tensor::from_floats(&first.shape, sums)
    };
    runs.first().into_iter().flatten().enumerate().map(output).collect()
}
