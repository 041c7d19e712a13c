//! Finds neighbouring convolutions that one kernel can compute, so that the map between them is never stored.
//!
//! A chain has a main convolution. A narrow or depthwise *lead* before it is computed into its halo in shared
//! memory, and a 1x1 *tail* after it takes its results from the registers.

use linewatch_model::graph::ValueId;

use super::Lowering;
use super::epilogue::Epilogue;
use crate::conv::POINTWISE;

/// One warp holds the sums of all channels, before a tail and after it.
const MAX_CHANNELS_AT_TAIL: usize = 128;
/// The same for a lead. Wider layers gain less from their bytes than they lose to the pixels that are computed twice.
const MAX_LEAD_CHANNELS: usize = 32;
/// The weights of a lead, and those of the convolution after it, each stay in shared memory whole.
const MAX_RESIDENT_WEIGHTS: usize = 20 * 1024;
/// The numbers that a lead reads for each pixel that it gives, which its own halo must hold.
const MAX_LEAD_INPUTS: usize = 64;
const MAX_LEAD_WINDOW: usize = 7;
/// The same for a depthwise lead, whose sums are not all held at once.
const MAX_DEPTHWISE_INPUTS: usize = 128;

pub struct Chain<'g> {
    pub lead: Option<Epilogue<'g>>,
    /// Several are convolutions of one input that differ only in their weights.
    pub main: Vec<Epilogue<'g>>,
    pub tail: Option<Epilogue<'g>>,
}

impl<'g> Chain<'g> {
    /// Those whose results are stored.
    pub fn last(&self) -> &[Epilogue<'g>] {
        if self.tail.is_some() { self.tail.as_slice() } else { &self.main }
    }
}

impl<'g> Lowering<'g> {
    /// Moves each convolution that its reader computes from `self.epilogues` to `self.chained`.
    pub(super) fn find_chains(&mut self) {
        let mut results: Vec<_> = self.epilogues.keys().copied().collect();
        results.sort();
        // Tails come first, since they cost no repeated work.
        for is_tail in [true, false] {
            for result in &results {
                let Some(reader) = self.epilogues.get(result).or(self.chained.get(result)) else { continue };
                let Some(feeder) = self.epilogues.get(&reader.input()).filter(|feeder| self.may_join(feeder, reader))
                else {
                    continue;
                };
                let is_link = if is_tail { self.is_tail(feeder, reader) } else { self.is_lead(feeder, reader) };
                if is_link {
                    let fed = feeder.result;
                    self.chained.extend(self.epilogues.remove_entry(&fed));
                }
            }
        }
    }

    fn may_join(&self, feeder: &Epilogue<'g>, reader: &Epilogue<'g>) -> bool {
        let is_plain = |epilogue: &Epilogue<'g>| {
            epilogue.window().is_some_and(|window| window.dilation == [1, 1])
                && !self.integers.contains_key(&epilogue.result)
                && !epilogue.affine.scales()
                && epilogue.extreme.is_none()
        };
        let has_sibling = self.readers(feeder.input()).filter(|node| node.op == feeder.node.op).count() > 1;
        is_plain(feeder)
            && is_plain(reader)
            && !self.is_depthwise(reader)
            && self.only_reader(feeder.result).is_some()
            && self.scope.shape(feeder.result) == self.scope.shape(feeder.node.outputs[0])
            && feeder.result_axis == 1
            && feeder.residual.is_none()
            && self.channels(feeder).is_multiple_of(16)
            && !has_sibling
            && !self.chained.contains_key(&feeder.input())
    }

    fn is_tail(&self, main: &Epilogue<'g>, tail: &Epilogue<'g>) -> bool {
        // Every block reads all the weights, which on a small map costs more than the map's own trip.
        let pays = self.volume(main.node.inputs[1]) <= 2 * self.volume(main.result);
        !self.is_depthwise(main)
            && self.is_pointwise(tail)
            && pays
            && self.channels(main).max(self.channels(tail)) <= MAX_CHANNELS_AT_TAIL
    }

    fn is_lead(&self, lead: &Epilogue<'g>, main: &Epilogue<'g>) -> bool {
        let is_small = |epilogue: &Epilogue<'g>, side: usize| {
            let fits = |window: linewatch_model::graph::Window| {
                window.size.iter().all(|&size| size <= side) && window.stride.iter().all(|&stride| stride <= 2)
            };
            epilogue.window().is_some_and(fits) && self.weights_with_padding(epilogue) <= MAX_RESIDENT_WEIGHTS
        };
        let inputs = self.volume(lead.input()) * self.channels(lead) / self.volume(lead.result);
        let suits = if self.is_depthwise(lead) {
            let is_fp16 = !self.levels.contains_key(&lead.input());
            self.is_pointwise(main) && is_fp16 && inputs <= MAX_DEPTHWISE_INPUTS && is_small(lead, 3)
        } else {
            let is_narrow = self.channels(lead) <= MAX_LEAD_CHANNELS && inputs <= MAX_LEAD_INPUTS;
            // Under a stride, both halos are four times the tile, and a 1x1 lead has too little work to hide their copy.
            let is_mostly_halo = self.is_pointwise(lead) && main.window().is_some_and(|window| window.stride != [1, 1]);
            !self.is_pointwise(main) && is_narrow && !is_mostly_halo && is_small(lead, MAX_LEAD_WINDOW)
        };
        suits && self.channels(main) <= MAX_CHANNELS_AT_TAIL && is_small(main, 3)
    }

    fn weights_with_padding(&self, epilogue: &Epilogue<'g>) -> usize {
        let taps = epilogue.window().map_or(1, |window| window.size[0] * window.size[1]);
        let inputs = if self.is_depthwise(epilogue) { 1 } else { self.scope.shape(epilogue.input())[1] };
        taps * inputs.next_multiple_of(8) * self.channels(epilogue)
    }

    fn is_pointwise(&self, epilogue: &Epilogue<'g>) -> bool {
        let [input, output] = [epilogue.input(), epilogue.node.outputs[0]].map(|value| self.map_size(value, 1));
        epilogue.window() == Some(POINTWISE) && input == output
    }

    /// Takes all the convolutions that run in the kernel of `last`.
    pub(super) fn take_chain(&mut self, last: Epilogue<'g>) -> Chain<'g> {
        match self.chained.remove(&last.input()) {
            Some(main) if self.is_pointwise(&last) && !self.is_depthwise(&main) => {
                Chain { lead: self.chained.remove(&main.input()), main: vec![main], tail: Some(last) }
            }
            Some(lead) => Chain { lead: Some(lead), main: vec![last], tail: None },
            None => {
                let siblings = self.siblings(&last);
                let mut main = vec![last];
                main.extend(siblings.iter().filter_map(|result| self.epilogues.remove(result)));
                Chain { lead: None, main, tail: None }
            }
        }
    }

    /// The convolutions that differ from `first` only in their weights. They run as one, which reads the input once.
    fn siblings(&self, first: &Epilogue<'g>) -> Vec<ValueId> {
        let likeness = |epilogue: &Epilogue<'g>| {
            let is_alone = epilogue.residual.is_some() || epilogue.extreme.is_some() || self.is_depthwise(epilogue);
            let encoding = self.result_encoding(epilogue);
            let size = self.map_size(epilogue.node.outputs[0], epilogue.axis);
            (!is_alone).then(|| (size, self.input_encoding(epilogue), encoding, epilogue.code(encoding)))
        };
        let Some(own) = likeness(first) else { return Vec::new() };
        let is_sibling = |other: &&Epilogue<'g>| {
            other.input() == first.input() && other.node.op == first.node.op && likeness(other).as_ref() == Some(&own)
        };
        let mut siblings: Vec<_> = self.epilogues.values().filter(is_sibling).map(|other| other.result).collect();
        siblings.sort();
        siblings
    }
}
