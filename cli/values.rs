//! Reads the values of flags.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantArray;

use crate::output::Failure;

const FILE_BYTES_MAX: u64 = 1 << 20;

/// `500ms`, `90s`, `2h`, `7d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|error| format!("{error}; write it like 500ms, 90s or 2h"))
}

pub fn time(text: &str) -> Result<jiff::Timestamp, &'static str> {
    text.parse()
        .map_err(|_| "write it in RFC 3339, like 2027-01-02T03:04:05Z or 2027-01-02T04:04:05+01:00")
}

/// `NAME=VALUE`.
pub fn pair<T: FromStr<Err: Display>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("it has no '='")?;
    Ok((name.to_owned(), value.parse().map_err(|error: T::Err| error.to_string())?))
}

/// One of an enum's names, which `--help` lists.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + FromStr<Err = strum::ParseError> + Into<&'static str> + Copy + Send + Sync,
{
    PossibleValuesParser::new(T::VARIANTS.iter().map(|&value| value.into()))
        .try_map(|name| name.parse::<T>())
}

/// A file to be written after long work, so a folder that is missing is reported first.
pub fn new_file(text: &str) -> Result<PathBuf, String> {
    let path = std::path::absolute(text).map_err(|error| error.to_string())?;
    match path.parent() {
        Some(folder) if !folder.is_dir() => Err(format!("there is no folder {}", folder.display())),
        _ => Ok(text.into()),
    }
}

/// The text of a file that a flag names.
pub fn read_text(path: &Path) -> Result<String, Failure> {
    let bad = |cause: &dyn Display| {
        Failure::bad_input(format!("cannot read {}: {cause}", path.display()))
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes))
        .map_err(|error| bad(&error))?;
    if bytes.len() as u64 > FILE_BYTES_MAX {
        return Err(bad(&format!("it is larger than the limit of {FILE_BYTES_MAX} bytes")));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        bad(&format!(
            "line {} is not UTF-8; save the file as UTF-8",
            valid.split(|&byte| byte == b'\n').count()
        ))
    })
}
