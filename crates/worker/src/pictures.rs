//! The thread that encodes previews and snapshots.

use std::sync::mpsc::Receiver;

use crate::protocol::{FrameId, Message, Snapshot};
use crate::scheduler::Scheduler;

/// A request's id, its camera, and the longest side and the frame that it wants.
type Wanted = (u64, String, u32, Option<FrameId>);

pub(crate) fn serve(requests: &Receiver<Wanted>, scheduler: &Scheduler) {
    let encode = |camera: &str, max_side, wanted: Option<FrameId>| {
        scheduler.with_last_frame(camera, |picture, frame, id| {
            if wanted.is_some_and(|wanted| wanted != id) {
                return None;
            }
            let jpeg = picture.jpeg(max_side).inspect_err(|error| tracing::warn!("camera {camera}: {error}")).ok()?;
            Some(Snapshot { jpeg, id, frame: frame.clone() })
        })?
    };
    answer_all(requests, encode, |id, picture| scheduler.outlet().send(&Message::Picture { id, picture }));
}

/// Every request gets its camera's newest frame, so like ones that wait together share one encoding. Otherwise a
/// busy machine would fall ever further behind, and answer only those that the agent has given up on.
fn answer_all<T: Clone>(
    requests: &Receiver<Wanted>,
    mut encode: impl FnMut(&str, u32, Option<FrameId>) -> T,
    mut answer: impl FnMut(u64, T),
) {
    while let Ok(first) = requests.recv() {
        let mut waiting: Vec<_> =
            [first].into_iter().chain(requests.try_iter().take(crate::MAX_WAITING_PICTURES)).collect();
        while let Some((_, camera, max_side, frame)) = waiting.first().cloned() {
            let picture = encode(&camera, max_side, frame);
            let alike = waiting.extract_if(.., |other| other.1 == camera && other.2 == max_side && other.3 == frame);
            alike.for_each(|(id, ..)| answer(id, picture.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_requests_that_wait_together_are_encoded_once() {
        let (sender, requests) = std::sync::mpsc::channel();
        for (id, camera, max_side) in [(1, "a", 640), (2, "b", 640), (3, "a", 320), (4, "a", 640), (5, "b", 640)] {
            sender.send((id, camera.into(), max_side, None)).unwrap();
        }
        drop(sender);
        let (mut encodings, mut answers) = (1.., Vec::new());
        answer_all(&requests, |_, _, _| encodings.next().unwrap(), |id, encoding| answers.push((id, encoding)));
        assert_eq!(answers, [(1, 1), (4, 1), (2, 2), (5, 2), (3, 3)]);
    }
}
