//! How `[modbus]`, the outputs and the inputs refer to cameras and to each other.

use super::camera::CameraConfig;
use super::inspection::{InspectionConfig, TriggerConfig};
use super::wiring::{InputConfig, MAX_IO_BLOCKS, MAX_TERMINALS, OutputConfig, Terminal, When};
use super::{Config, Problems, nearest};
use crate::alarm::Alarm;

/// What a delay must leave after the deadline, for a `no_result` to reach the output.
const DELAY_MARGIN_MS: u32 = 10;

impl Config {
    /// Every inspection, with its camera.
    pub fn inspections(&self) -> impl Iterator<Item = (&CameraConfig, &InspectionConfig)> {
        self.cameras.iter().flat_map(|camera| camera.inspections.iter().map(move |inspection| (camera, inspection)))
    }

    /// Whether a machine acts on this inspection's results, through the registers or an output.
    pub fn gives_results_to_a_machine(&self, camera: &CameraConfig, inspection: &InspectionConfig) -> bool {
        let name = path(camera, &inspection.name);
        let follows_it = |output: &OutputConfig| {
            matches!(output.when, When::Pass | When::Reject | When::Fail | When::NoResult)
                && output.of.as_ref() == Some(&name)
        };
        inspection.trigger == TriggerConfig::Modbus
            || self.modbus.as_ref().is_some_and(|modbus| modbus.results.contains(&name))
            || self.outputs.iter().any(follows_it)
    }

    /// The `input` that a trigger's `gpio` names. If there is none, it names a line.
    pub fn input_named(&self, name: &str) -> Option<&InputConfig> {
        self.inputs.iter().find(|input| input.name == name)
    }

    /// Whether any output, input or trigger is a GPIO line.
    pub fn uses_gpio(&self) -> bool {
        let mut terminals = self.outputs.iter().filter_map(OutputConfig::terminal).chain(self.input_terminals());
        terminals.any(|terminal| matches!(terminal, Terminal::Gpio(_)))
    }

    /// Those of the `input` tables, and the lines that triggers name directly.
    fn input_terminals(&self) -> impl Iterator<Item = Terminal<'_>> {
        let of_triggers = self.inspections().filter_map(|(_, inspection)| match &inspection.trigger {
            TriggerConfig::Gpio(trigger) if self.input_named(&trigger.gpio).is_none() => {
                Some(Terminal::Gpio(trigger.gpio.trim()))
            }
            _ => None,
        });
        self.inputs.iter().filter_map(InputConfig::terminal).chain(of_triggers)
    }

    pub(super) fn validate_connections(&self, problems: &mut Problems) {
        for (key, count, most) in [
            ("io_block", self.io_blocks.len(), MAX_IO_BLOCKS),
            ("output", self.outputs.len(), MAX_TERMINALS),
            ("input", self.inputs.len(), MAX_TERMINALS),
        ] {
            if count > most {
                return problems
                    .add(&format!("{key}.{most}"), format!("a node has at most {most} of these, not {count}"));
            }
        }
        problems.each("io_block", &self.io_blocks);
        problems.each("output", &self.outputs);
        problems.each("input", &self.inputs);
        problems.unique_names("io_block", self.io_blocks.iter().map(|block| &block.name));
        problems.unique_names("output", self.outputs.iter().map(|output| &output.name));
        problems.unique_names("input", self.inputs.iter().map(|input| &input.name));

        if let Some(modbus) = &self.modbus {
            problems.nested("modbus", modbus);
            for (index, name) in modbus.results.iter().enumerate() {
                check_name(problems, &format!("modbus.results.{index}"), "inspection", name, &self.inspection_names());
            }
        } else {
            self.refuse_modbus_triggers(problems);
        }
        for (index, output) in self.outputs.iter().enumerate() {
            self.check_subject(problems, &format!("output.{index}"), output);
        }
        self.check_terminals(problems);
    }

    /// Without the server, such an inspection would call itself ready and never get a part.
    fn refuse_modbus_triggers(&self, problems: &mut Problems) {
        for (camera_index, camera) in self.cameras.iter().enumerate() {
            for (index, inspection) in camera.inspections.iter().enumerate() {
                if inspection.trigger == TriggerConfig::Modbus {
                    let key = format!("camera.{camera_index}.inspection.{index}.trigger");
                    problems.add(&key, "no PLC can reach this inspection: add a [modbus] table");
                }
            }
        }
    }

    fn inspection_names(&self) -> Vec<String> {
        self.inspections().map(|(camera, inspection)| path(camera, &inspection.name)).collect()
    }

    fn check_subject(&self, problems: &mut Problems, table: &str, output: &OutputConfig) {
        let Some(subject) = &output.of else { return };
        let key = format!("{table}.of");
        match output.when {
            When::Crossing => {
                let rules = self.cameras.iter().flat_map(|camera| {
                    let zones = camera.zones.iter().map(|zone| &zone.name);
                    zones.chain(camera.lines.iter().map(|line| &line.name)).map(|name| path(camera, name))
                });
                check_name(problems, &key, "zone or line", subject, &rules.collect::<Vec<_>>());
            }
            When::Alarm => {
                let of_cameras =
                    self.cameras.iter().flat_map(|camera| camera.alarms.iter().map(|alarm| path(camera, &alarm.name)));
                let alarms: Vec<_> = of_cameras.chain(Alarm::ALL.iter().map(Alarm::to_string)).collect();
                check_name(problems, &key, "alarm", subject, &alarms);
            }
            When::Pass | When::Reject | When::Fail | When::NoResult | When::Ready => {
                check_name(problems, &key, "inspection", subject, &self.inspection_names());
                let named = self.inspections().find(|(camera, inspection)| path(camera, &inspection.name) == *subject);
                if let Some((_, InspectionConfig { deadline_ms, .. })) = named
                    && let least = deadline_ms + DELAY_MARGIN_MS
                    && output.delay_ms.is_some_and(|delay_ms| delay_ms < least)
                {
                    let message = format!("a result may take {deadline_ms} ms, so `delay_ms` must be at least {least}");
                    problems.add(&format!("{table}.delay_ms"), message);
                }
            }
        }
    }

    fn check_terminals(&self, problems: &mut Problems) {
        let blocks: Vec<_> = self.io_blocks.iter().map(|block| block.name.clone()).collect();
        for (index, input) in self.inputs.iter().enumerate() {
            let key = format!("input.{index}.block");
            input.block.iter().for_each(|name| check_name(problems, &key, "I/O block", name, &blocks));
        }
        for (index, output) in self.outputs.iter().enumerate() {
            let table = format!("output.{index}");
            let key = format!("{table}.block");
            output.block.iter().for_each(|name| check_name(problems, &key, "I/O block", name, &blocks));
            let Some(terminal) = output.terminal() else { continue };
            if let Some(earlier) = self.outputs[..index].iter().find(|earlier| earlier.terminal() == Some(terminal)) {
                problems.add(&table, format!("{terminal} is already the output {:?}", earlier.name));
            } else if output.gpio.is_some() && self.input_terminals().any(|input| input == terminal) {
                problems.add(&table, format!("{terminal} is also an input"));
            }
        }
    }
}

fn path(camera: &CameraConfig, name: &str) -> String {
    format!("{}/{name}", camera.name)
}

fn check_name(problems: &mut Problems, key: &str, noun: &str, name: &str, known: &[String]) {
    if known.iter().any(|known| known == name) {
        return;
    }
    let without_camera = known.iter().map(String::as_str).find(|known| known.split('/').nth(1) == Some(name));
    let meant = without_camera.or_else(|| nearest(name, known.iter().map(String::as_str)));
    let advice = meant.map(|meant| format!(": did you mean {meant:?}?")).unwrap_or_default();
    problems.add(key, format!("there is no {noun} {name:?}{advice}"));
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::remote::vet_config;

    const CAMERA: &str = "[model]\npath = 'builtin:conveyor'\n[[camera]]\nname = 'packer'\nsource = 'builtin:conveyor'\n\
        line = [{ name = 'gate', points = [[0.5, 0], [0.5, 1]] }]\n\
        [[camera.inspection]]\nname = 'six'\ntrigger = { gpio = 'EYE' }\nexpect = { nut = 6 }\n\
        [[camera.inspection]]\nname = 'cap'\ntrigger = 'command'\nexpect = { nut = 1 }\n";
    const WIRING: &str = "[modbus]\nresults = ['packer/six']\n\
        [[io_block]]\nname = 'cabinet'\naddress = '192.0.2.30'\n\
        [[input]]\nname = 'run'\nblock = 'cabinet'\ncontact = 0\nline_running = true\n\
        [[output]]\nname = 'good'\ngpio = 'A'\nwhen = 'pass'\nof = 'packer/six'\ndelay_ms = 500\n\
        [[output]]\nname = 'count'\ngpio = 'B'\nwhen = 'crossing'\nof = 'packer/gate'\n\
        [[output]]\nname = 'horn'\nblock = 'cabinet'\ncoil = 0\nwhen = 'alarm'\nof = 'outbox'\nsafe = 'on'\n";

    #[test]
    fn each_mistake_in_the_wiring_is_named() {
        let parse = |wiring: &str| Config::parse(&format!("{CAMERA}{wiring}"), Path::new("/"));
        assert_eq!(parse(WIRING).unwrap().io_blocks[0].socket_address().unwrap().port(), 502);
        for (from, to, expected) in [
            ("['packer/six']", "['six']", "did you mean \"packer/six\"?"),
            ("of = 'packer/six'", "of = 'packer/gate'", "there is no inspection"),
            ("of = 'packer/six'", "", "needs `of`"),
            ("'packer/gate'", "'packer/gat'", "did you mean \"packer/gate\"?"),
            ("'outbox'", "'packer/jam'", "there is no alarm"),
            ("delay_ms = 500", "delay_ms = 200", "must be at least 210"),
            ("delay_ms = 500", "safe = 'on'", "a dead node would say that all is well"),
            ("safe = 'on'", "pulse_ms = 5", "follows a state"),
            ("gpio = 'B'", "gpio = 'A'", "is already the output \"good\""),
            ("gpio = 'B'", "gpio = 'EYE'", "is also an input"),
            ("gpio = 'B'", "gpio = 'B'\ncoil = 1", "needs either `gpio`, or `block` and `coil`"),
            ("contact = 0", "", "needs either `gpio`, or `block` and `contact`"),
            ("name = 'cabinet'", "name = 'box'", "there is no I/O block \"cabinet\""),
            ("name = 'count'", "name = 'good'", "is named \"good\""),
            ("192.0.2.30", "io.example", "is not an IP address"),
        ] {
            let error = parse(&WIRING.replace(from, to)).unwrap_err().to_string();
            assert!(error.contains(expected), "{to}: {error}");
        }
    }

    #[test]
    fn a_machine_has_the_results_that_it_collects_or_is_pulsed_by() {
        let output = |when| format!("[[output]]\nname = 'a'\ngpio = 'A'\nwhen = '{when}'\nof = 'packer/cap'");
        for (wiring, expected) in [
            (WIRING.to_owned(), [true, false]),
            ("[modbus]\nresults = ['packer/cap']".to_owned(), [false, true]),
            (output("reject"), [false, true]),
            (output("ready"), [false, false]),
        ] {
            let config = Config::parse(&format!("{CAMERA}{wiring}"), Path::new("/")).unwrap();
            let found = config.inspections().map(|(camera, it)| config.gives_results_to_a_machine(camera, it));
            assert!(found.eq(expected), "{wiring}");
        }
    }

    #[test]
    fn a_modbus_trigger_needs_the_server() {
        let text = CAMERA.replace("'command'", "'modbus'");
        assert!(Config::parse(&text, Path::new("/")).unwrap_err().to_string().contains("add a [modbus] table"));
        Config::parse(&format!("{text}[modbus]"), Path::new("/")).unwrap();
    }

    #[test]
    fn a_command_can_tune_an_inspection_but_cannot_change_the_wiring() {
        let text = format!("{CAMERA}{WIRING}");
        let running = Config::parse(&text, Path::new("/absent")).unwrap();
        let vet = |sent: &str| vet_config(sent, &text, &running, Path::new("/absent/linewatch.toml"));
        let (_, tuned) = vet(&CAMERA.replace("nut = 6", "nut = 5")).unwrap();
        assert_eq!((tuned.outputs, tuned.modbus), (running.outputs.clone(), running.modbus.clone()));
        for (from, to, expected) in [
            ("delay_ms = 500", "delay_ms = 900", "[output] cannot be changed"),
            ("contact = 0", "contact = 1", "[input] cannot be changed"),
            ("192.0.2.30", "192.0.2.31", "[io_block] cannot be changed"),
            ("[modbus]", "[modbus]\nline_running = true", "[modbus] cannot be changed"),
            ("name = 'gate'", "name = 'door'", "there is no zone or line"),
        ] {
            let error = vet(&text.replace(from, to)).unwrap_err();
            assert!(error.contains(expected), "{to}: {error}");
        }
    }
}
