//! What is sent in place of an event that the broker will not take whole. It keeps the event's number. Pure.

use linewatch_core::event::EventKind;
use serde_json::{Map, Value};

const CUT_MARK: &str = " [cut short]";

/// Text is not cut to less than this.
const MIN_TEXT_BYTES: usize = 40;

/// The fields by which an event is placed. Every event has them.
const PLACE: [&str; 5] = ["epoch", "seq", "boot_id", "clock_synchronised", "time"];

/// Fields that are of no use in part.
const NAMES: [&str; 7] = ["camera", "rule", "label", "verdict", "snapshot", "clip", "alarm"];

/// The event with its longest texts cut short, if that makes it fit.
pub fn shorten(payload: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
    let mut event: Map<String, Value> = serde_json::from_slice(payload).ok()?;
    loop {
        let bytes = crate::json(&event);
        if bytes.len() <= max_bytes {
            return Some(bytes);
        }
        let texts = event.iter_mut().filter_map(|(key, value)| match value {
            Value::String(text) if !NAMES.contains(&key.as_str()) => Some(text),
            _ => None,
        });
        let text = texts.filter(|text| text.len() > MIN_TEXT_BYTES + CUT_MARK.len()).max_by_key(|text| text.len())?;
        // Escapes make text longer in JSON, so it is cut in proportion.
        let encoded = crate::json(text).len();
        let room = encoded.saturating_sub(bytes.len() - max_bytes + CUT_MARK.len() + 2);
        let keep = (text.len() * room / encoded).clamp(MIN_TEXT_BYTES, text.len() - CUT_MARK.len() - 1);
        text.truncate(text.floor_char_boundary(keep));
        text.push_str(CUT_MARK);
    }
}

/// An `events_lost` event that names this one, if that fits.
pub fn loss_report(payload: &[u8], seq: u64, reason: &str, max_bytes: usize) -> Option<Vec<u8>> {
    let mut event: Map<String, Value> = serde_json::from_slice(payload).ok()?;
    event.retain(|key, _| PLACE.contains(&key.as_str()));
    event.insert("camera".into(), Value::Null);
    event.insert("rule".into(), Value::Null);
    let reason = reason.to_owned();
    let loss = EventKind::EventsLost { first_seq: Some(seq), last_seq: Some(seq), count: 1, reason };
    event.append(serde_json::to_value(loss).ok()?.as_object_mut()?);
    Some(crate::json(&event)).filter(|bytes| bytes.len() <= max_bytes)
}

#[cfg(test)]
mod tests {
    use linewatch_core::event::{Event, NewEvent};

    use super::*;

    fn event(reason: String) -> Event {
        let what = NewEvent::now(EventKind::ConfigRejected { reason }).on_camera(&"c".repeat(100));
        Event::new(&"e".repeat(16), 7, &"b".repeat(36), true, what)
    }

    #[test]
    fn any_text_is_cut_to_fit_and_the_rest_of_the_event_stays() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let length = random.usize(1000..3000);
            let reason: String = (0..length).map(|_| random.choice(['a', 'ř', '"', '\n', '🙂']).unwrap()).collect();
            let original = event(reason.clone());
            let max_bytes = random.usize(450..1000);
            let bytes = shorten(&crate::json(&original), max_bytes).unwrap();
            assert!((max_bytes * 3 / 4..=max_bytes).contains(&bytes.len()), "{} of {max_bytes}", bytes.len());
            let sent: Event = serde_json::from_slice(&bytes).unwrap();
            let EventKind::ConfigRejected { reason: cut } = &sent.what.kind else { panic!("{sent:?}") };
            assert!(reason.starts_with(cut.strip_suffix(CUT_MARK).unwrap()));
            assert_eq!((sent.seq, sent.what.camera), (7, original.what.camera));
        }
    }

    #[test]
    fn an_event_that_cannot_be_cut_to_fit_is_reported_lost_under_its_own_number() {
        let payload = crate::json(&event("r".repeat(1000)));
        assert_eq!(shorten(&payload, 300), None);
        let sent: Event = serde_json::from_slice(&loss_report(&payload, 7, "too large", 300).unwrap()).unwrap();
        assert!(matches!(
            sent.what.kind,
            EventKind::EventsLost { first_seq: Some(7), last_seq: Some(7), count: 1, .. }
        ));
        assert_eq!(sent.seq, 7);
        assert_eq!(loss_report(&payload, 7, "too large", 100), None);
    }
}
