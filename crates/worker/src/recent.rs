//! The ring of one camera's recent frames, from which a snapshot takes its event's own frame.
//!
//! A frame here is its decoder's own buffer, not a copy, and a decoder's pool never shrinks. So a frame stays only
//! while it is the newest, is lent to the JPEG encoder, or has not been released by the agent.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::protocol::FrameId;

/// The frames that an unpaced camera may have on their way here: one in the engine, and the one that it offers.
const IN_FLIGHT: usize = 2;

pub(crate) struct RecentFrames<T> {
    /// The oldest first.
    entries: VecDeque<Entry<T>>,
    /// The most frames that the agent and its snapshots can keep here. It must exceed [`IN_FLIGHT`] by two.
    pub capacity: usize,
}

struct Entry<T> {
    id: FrameId,
    frame: Arc<T>,
    /// The agent may still ask for it.
    is_held: bool,
}

impl<T> Entry<T> {
    fn is_lent(&self) -> bool {
        Arc::strong_count(&self.frame) > 1
    }
}

impl<T> RecentFrames<T> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: VecDeque::new(), capacity }
    }

    /// Adds the newest frame. One that `is_held` outlasts its successors, until it is released or crowded out.
    pub fn push(&mut self, id: FrameId, frame: T, is_held: bool) {
        self.entries.push_back(Entry { id, frame: Arc::new(frame), is_held });
    }

    /// Stops holding this frame and all earlier ones.
    pub fn release(&mut self, last: FrameId) {
        self.entries.iter_mut().filter(|entry| entry.id <= last).for_each(|entry| entry.is_held = false);
    }

    /// Moves to `spare` the frames that nobody needs, and then the oldest ones until the rest fit.
    pub fn trim(&mut self, keep_newest: bool, spare: &mut Vec<Arc<T>>) {
        loop {
            let older = self.entries.len().saturating_sub(keep_newest.into());
            let mut free = self.entries.iter().enumerate().take(older).filter(|(_, entry)| !entry.is_lent());
            let unneeded = free.clone().find(|(_, entry)| !entry.is_held);
            let crowded_out = free.next().filter(|_| self.entries.len() > self.capacity);
            let Some((index, _)) = unneeded.or(crowded_out) else { return };
            spare.extend(self.entries.remove(index).map(|entry| entry.frame));
        }
    }

    /// Whether the camera can offer a frame without any held frame being lost to it.
    pub fn has_room(&self) -> bool {
        self.entries.len() + IN_FLIGHT < self.capacity
    }

    /// Lends this very frame. One place is never lent, so that a slow encoder cannot drain the decoder's pool.
    pub fn lend(&self, id: FrameId) -> Option<Arc<T>> {
        let entry = self.entries.iter().find(|entry| entry.id == id)?;
        let lent = self.entries.iter().filter(|entry| entry.is_lent()).count();
        (entry.is_lent() || lent + 1 < self.capacity).then(|| Arc::clone(&entry.frame))
    }

    pub fn lend_newest(&self) -> Option<Arc<T>> {
        self.entries.back().map(|entry| Arc::clone(&entry.frame))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push(ring: &mut RecentFrames<u64>, number: u64, is_held: bool) {
        ring.push(FrameId(number), number, is_held);
        ring.trim(true, &mut Vec::new());
    }

    fn kept(ring: &mut RecentFrames<u64>) -> Vec<u64> {
        ring.trim(true, &mut Vec::new());
        ring.entries.iter().map(|entry| *entry.frame).collect()
    }

    #[test]
    fn a_camera_without_snapshots_keeps_one_frame_and_none_once_it_has_failed() {
        let mut ring = RecentFrames::new(4);
        (1..10).for_each(|number| push(&mut ring, number, false));
        assert_eq!(kept(&mut ring), [9]);
        assert_eq!(ring.lend(FrameId(8)), None);
        ring.trim(false, &mut Vec::new());
        assert_eq!(ring.lend_newest(), None);
    }

    #[test]
    fn a_live_camera_crowds_out_the_oldest_frame_that_is_not_lent() {
        let mut ring = RecentFrames::new(4);
        (1..=4).for_each(|number| push(&mut ring, number, true));
        let lent = ring.lend(FrameId(1));
        (5..=6).for_each(|number| push(&mut ring, number, true));
        assert_eq!(kept(&mut ring), [1, 4, 5, 6]);
        ring.release(FrameId(4));
        assert_eq!(kept(&mut ring), [1, 5, 6]);
        drop(lent);
        ring.release(FrameId(6));
        assert_eq!(kept(&mut ring), [6]);
    }

    /// A camera, an engine, an agent and an encoder take steps in a random order.
    #[test]
    fn the_ring_stays_bounded_and_a_camera_that_waits_for_room_loses_no_snapshot() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let waits = seed % 2 == 0;
            let mut ring = RecentFrames::new(random.usize(4..=8));
            let mut offered = 0;
            let mut analysed = 0;
            let mut released = 0;
            let mut encoding = VecDeque::new();
            for _ in 0..1000 {
                match random.u8(..4) {
                    0 if offered - analysed < IN_FLIGHT as u64 && (ring.has_room() || !waits) => offered += 1,
                    1 if analysed < offered => {
                        analysed += 1;
                        push(&mut ring, analysed, true);
                    }
                    2 if released < analysed => {
                        released += 1;
                        let frame = ring.lend(FrameId(released));
                        assert!(frame.as_ref().map_or(!waits, |frame| **frame == released), "seed {seed}");
                        encoding.extend(frame);
                        ring.release(FrameId(released));
                    }
                    3 => drop(encoding.pop_front()),
                    _ => {}
                }
                assert!(kept(&mut ring).len() <= ring.capacity, "seed {seed}");
            }
            assert!(released > 30, "seed {seed} stopped after {released}");
        }
    }
}
