//! A camera's `region` and `tile`.

use super::CameraConfig;
use crate::config::Problems;
use crate::config::rules::Point;
use crate::detector::{MAX_DETECTIONS, MAX_TILED_DETECTIONS};
use crate::frame::MAX_FRAME_SIDE;
use crate::tiling::{Tiling, TilingError, check_region, check_tile};

impl CameraConfig {
    /// What its detector is given of each frame.
    pub fn tiling(&self) -> Tiling {
        Tiling { region: self.region, tile: self.tile }
    }

    /// The most objects that its detector reports of a frame of this size.
    pub fn max_objects(&self, size: (u32, u32)) -> usize {
        if self.tiling().passes(size).is_ok_and(|passes| passes > 1) { MAX_TILED_DETECTIONS } else { MAX_DETECTIONS }
    }

    pub(super) fn validate_tiling(&self, problems: &mut Problems) {
        if let Some(Err(mistake)) = self.tile.map(check_tile) {
            problems.add("tile", mistake.to_string());
        }
        match self.region.map(check_region) {
            Some(Err(mistake)) => problems.add("region", mistake.to_string()),
            Some(Ok(region)) => self.validate_rules_in(region, problems),
            None => {}
        }
        // Any other camera's size is known only from its first frame.
        if let Some([width, height]) = self.resolution.filter(|sides| sides.iter().all(|side| *side <= MAX_FRAME_SIDE))
        {
            let is_turned = self.rotate.is_some_and(|degrees| degrees % 180 == 90);
            let upright = if is_turned { (height, width) } else { (width, height) };
            if let Err(mistake @ TilingError::TooManyTiles { .. }) = self.tiling().passes(upright) {
                problems.add("tile", mistake.to_string());
            }
        }
    }

    /// A rule that lies beside the region would count nothing, and look well.
    fn validate_rules_in(&self, [left, top, right, bottom]: [f32; 4], problems: &mut Problems) {
        let is_beside = |points: &[Point]| {
            let all = |is_beyond: &dyn Fn(&Point) -> bool| !points.is_empty() && points.iter().all(is_beyond);
            all(&|[x, _]| *x < left)
                || all(&|[x, _]| *x > right)
                || all(&|[_, y]| *y < top)
                || all(&|[_, y]| *y > bottom)
        };
        let zones = self.zones.iter().map(|zone| ("zone", &zone.name, &zone.points)).enumerate();
        let lines = self.lines.iter().map(|line| ("line", &line.name, &line.points)).enumerate();
        for (index, (kind, name, points)) in zones.chain(lines) {
            if is_beside(points) {
                let advice = "move it or widen the region. Its points are fractions of the whole picture";
                let message = format!("{kind} {name:?} lies outside the camera's region, so it sees nothing: {advice}");
                problems.add(&format!("{kind}.{index}.points"), message);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_or_tile_that_cannot_work_is_refused_under_its_key() {
        let line = "[[line]]\nname = 'gate'\npoints = [[0.3, 0.0], [0.3, 1.0]]";
        for (settings, expected) in [
            (format!("region = [0.2, 0.4, 0.9, 0.6]\ntile = 640\nresolution = [5472, 3648]\n{line}"), None),
            (format!("region = [0.4, 0.0, 1.0, 1.0]\n{line}"), Some("line.0.points")),
            ("region = [100.0, 100.0, 900.0, 700.0]".into(), Some("region")),
            ("region = [0.5, 0.5, 0.2, 0.2]".into(), Some("region")),
            ("tile = 4".into(), Some("tile")),
            ("tile = 100\nresolution = [5472, 3648]".into(), Some("tile")),
        ] {
            let camera: CameraConfig = toml::from_str(&format!("name = 'a'\nsource = 'csi://0'\n{settings}")).unwrap();
            let keys: Vec<_> = Problems::of(&camera).into_iter().map(|(key, _)| key).collect();
            assert_eq!(keys, expected.as_slice(), "{settings}");
        }
    }
}
