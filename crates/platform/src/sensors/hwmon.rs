//! Power monitors, the fan and the over-current counters. Their numbers change between boots, so each is found by name.

use std::path::{Path, PathBuf};

use linewatch_core::board::Rail;

use super::{Node, PartialBoard, rounded};
use crate::profile::Profile;
use crate::tree::Tree;

/// No rail of a module comes near this.
const MAX_RAIL_W: f64 = 1000.0;

enum Meter {
    MillivoltsAndMilliamps(Node, Node),
    Microwatts(Node),
}

#[derive(Default)]
pub(super) struct Hwmon {
    rails: Vec<(String, Meter)>,
    total_rails: Vec<String>,
    overcurrent: Vec<Node>,
    fan_pwm: Option<Node>,
    fan_rpm: Option<Node>,
}

/// Every hwmon folder, with its chip's name.
fn chips(tree: &Tree) -> Vec<(String, PathBuf)> {
    let named = |folder: PathBuf| Some((tree.read(folder.join("name")).ok()?, folder));
    let mut chips: Vec<_> = tree.list("sys/class/hwmon", "hwmon").into_iter().filter_map(named).collect();
    for driver in ["ina3221", "ina238"] {
        let devices = tree.list(format!("sys/bus/i2c/drivers/{driver}"), "");
        chips.extend(
            devices
                .iter()
                .flat_map(|device| tree.list(device.join("hwmon"), "hwmon"))
                .map(|folder| (driver.into(), folder)),
        );
    }
    chips
}

impl Hwmon {
    pub fn discover(tree: &Tree, profile: Option<&Profile>) -> Self {
        let mut found = Self::default();
        for (chip, folder) in chips(tree) {
            let node = |file: &str| Node::at(tree, folder.join(file));
            match chip.as_str() {
                // Inputs past the third are shunt voltages and their sum.
                "ina3221" => (1..=3).for_each(|channel| {
                    let meter = Meter::MillivoltsAndMilliamps(
                        node(&format!("in{channel}_input")),
                        node(&format!("curr{channel}_input")),
                    );
                    found.add_rail(tree.read(folder.join(format!("in{channel}_label"))).ok(), meter);
                }),
                "ina238" => found.add_rail(Some(label_or_vin(tree, &folder)), Meter::Microwatts(node("power1_input"))),
                "soctherm_oc" => {
                    found.overcurrent = (1..=3).map(|alarm| node(&format!("oc{alarm}_event_cnt"))).collect()
                }
                "pwmfan" => found.fan_pwm = Some(node("pwm1")),
                "pwm_tach" => found.fan_rpm = Some(node("rpm")),
                _ => {}
            }
        }
        let names = || found.rails.iter().map(|(name, _)| name.clone());
        let input = names().find(|name| ["VDD_IN", "VIN"].contains(&name.as_str()));
        // On an unknown board with no input rail, the sum of all errs on the high side.
        let discovered = || input.map_or_else(|| names().collect(), |input| vec![input]);
        found.total_rails = profile.map_or_else(discovered, |profile| profile.total_rails.clone());
        found
    }

    fn add_rail(&mut self, label: Option<String>, meter: Meter) {
        let is_new = |label: &String| label != "NC" && self.rails.iter().all(|(name, _)| name != label);
        self.rails.extend(label.filter(is_new).map(|label| (label, meter)));
    }

    pub fn read(&self) -> PartialBoard {
        let mut part = PartialBoard::default();
        for (name, meter) in &self.rails {
            let microwatts = match meter {
                Meter::MillivoltsAndMilliamps(volts, amps) => volts.number().zip(amps.number()).map(|(mv, ma)| mv * ma),
                Meter::Microwatts(power) => power.number(),
            };
            // An idle rail can read a step below zero.
            let watts =
                microwatts.map(|microwatts| microwatts / 1e6).filter(|watts| (-1.0..MAX_RAIL_W).contains(watts));
            part.rails.push(Rail { name: name.clone(), power_w: watts.map(|watts| rounded(watts.max(0.0))) });
        }
        let watts_of = |name: &String| part.rails.iter().find(|rail| rail.name == *name)?.power_w;
        let silent: Vec<_> =
            self.total_rails.iter().filter(|name| watts_of(name).is_none()).map(String::as_str).collect();
        if !silent.is_empty() {
            part.problems.push(format!("no usable reading from power rail {}", silent.join(", ")));
        } else if !self.total_rails.is_empty() {
            part.power_w = Some(rounded(self.total_rails.iter().filter_map(watts_of).sum()));
        }
        part.overcurrent_events =
            self.overcurrent.iter().filter_map(Node::number).reduce(|a, b| a + b).map(|sum| sum as u64);
        let pwm = self.fan_pwm.as_ref().and_then(Node::number).filter(|pwm| (0.0..=255.0).contains(pwm));
        part.fan_percent = pwm.map(|pwm| (pwm / 2.55).round());
        part.fan_rpm = self.fan_rpm.as_ref().and_then(Node::number).filter(|rpm| (0.0..1e5).contains(rpm));
        part
    }
}

fn label_or_vin(tree: &Tree, folder: &Path) -> String {
    let label = ["label", "power1_label", "in1_label"].iter().find_map(|file| tree.read(folder.join(file)).ok());
    label.unwrap_or_else(|| "VIN".into())
}
