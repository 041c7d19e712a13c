//! The grammar of `nvpmodel.conf`.

use std::collections::BTreeMap;

/// A parsed `nvpmodel.conf`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Conf {
    /// The path of each setting, by parameter and argument.
    paths: BTreeMap<(String, String), String>,
    pub modes: Vec<Mode>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Mode {
    pub id: u32,
    pub name: String,
    pub settings: Vec<Setting>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Setting {
    pub parameter: String,
    pub argument: String,
    pub value: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ParseError {
    #[error("line {number}: {problem}")]
    Line { number: usize, problem: &'static str },
    #[error("it has no POWER_MODEL")]
    NoModes,
}

enum Section {
    Parameter(String),
    Mode,
    Other,
}

impl Conf {
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let mut conf = Self::default();
        let mut section = Section::Other;
        for (index, line) in text.lines().enumerate() {
            let line = line.split('#').next().unwrap_or_default().trim();
            let fault = |problem| ParseError::Line { number: index + 1, problem };
            if let Some(header) = line.strip_prefix('<') {
                let header = header.strip_suffix('>').ok_or_else(|| fault("no closing >"))?;
                section = conf.open_section(header).map_err(fault)?;
                continue;
            }
            match (&section, line.split_whitespace().collect::<Vec<_>>().as_slice(), conf.modes.last_mut()) {
                (Section::Parameter(parameter), [argument, path, ..], _) => {
                    conf.paths.insert((parameter.clone(), argument.to_string()), path.to_string());
                }
                (Section::Mode, [parameter, argument, value, ..], Some(mode)) => mode.settings.push(Setting {
                    parameter: parameter.to_string(),
                    argument: argument.to_string(),
                    value: value.to_string(),
                }),
                (_, [], _) | (Section::Other, ..) => {}
                _ => return Err(fault("a value is missing")),
            }
        }
        if conf.modes.is_empty() { Err(ParseError::NoModes) } else { Ok(conf) }
    }

    fn open_section(&mut self, header: &str) -> Result<Section, &'static str> {
        let field = |key: &str| header.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        let name = field("NAME").map(str::to_owned).ok_or("NAME is missing");
        Ok(match header.split_whitespace().next() {
            Some("PARAM") => Section::Parameter(name?),
            Some("POWER_MODEL") => {
                let id = field("ID").and_then(|id| id.parse().ok()).ok_or("ID is not a number")?;
                self.modes.push(Mode { id, name: name?, settings: Vec::new() });
                Section::Mode
            }
            _ => Section::Other,
        })
    }

    /// The mode of this name, in any letter case. AGX Orin's `MODE_` prefix may be left out.
    pub fn named(&self, name: &str) -> Option<&Mode> {
        let find = |name: &str| self.modes.iter().find(|mode| mode.name.eq_ignore_ascii_case(name));
        find(name).or_else(|| find(&format!("MODE_{name}")))
    }

    /// The files behind a setting: the one for newer kernels, then the plain one.
    pub fn paths(&self, setting: &Setting) -> impl Iterator<Item = &str> {
        let arguments = [format!("{}_KNEXT", setting.argument), setting.argument.clone()];
        arguments
            .into_iter()
            .filter_map(|argument| self.paths.get(&(setting.parameter.clone(), argument)))
            .map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNTHETIC: &str = "# synthetic\r\n<PARAM TYPE=CLOCK NAME=EMC >\r\nMAX_FREQ /old\nMAX_FREQ_KNEXT /new # R36\n\n\
        < POWER_MODEL ID=3 NAME=MODE_15W >\nEMC MAX_FREQ -1\n< PM_CONFIG DEFAULT=3 >\n";

    #[test]
    fn reads_shipped_spacing_comments_and_second_paths() {
        let conf = Conf::parse(SYNTHETIC).unwrap();
        let mode = conf.named("15w").unwrap();
        assert_eq!((mode.id, mode.settings[0].value.as_str()), (3, "-1"));
        assert_eq!(conf.paths(&mode.settings[0]).collect::<Vec<_>>(), ["/new", "/old"]);
        assert_eq!(Conf::parse("\n< POWER_MODEL ID=x NAME=A >").unwrap_err().to_string(), "line 2: ID is not a number");
    }

    #[test]
    fn a_damaged_file_is_refused_or_has_a_mode() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let mut bytes = SYNTHETIC.as_bytes().to_vec();
            for _ in 0..random.usize(1..6) {
                let at = random.usize(..bytes.len());
                bytes[at] = random.choice(*b"<>#= \n\0\xff9").unwrap();
            }
            assert!(Conf::parse(&String::from_utf8_lossy(&bytes)).map_or(true, |conf| !conf.modes.is_empty()));
        }
    }
}
