//! Reads the TOML files that people write.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::output::Failure;
use crate::values::read_text;

/// An error names the file and the line, and does not quote the line, which may hold a secret.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Failure> {
    let text = read_text(path)?;
    toml::from_str(&text).map_err(|error| {
        // An unclosed string upsets the lines after it too, so the earliest error is the one to show.
        let (_, syntax_errors) = toml::de::DeTable::parse_recoverable(&text);
        let start = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
        let error = syntax_errors.into_iter().min_by_key(start).unwrap_or(error);
        let line = text.bytes().take(start(&error)).filter(|&byte| byte == b'\n').count() + 1;
        Failure::bad_input(format!(
            "{}, line {line}: {}",
            path.display(),
            without_value(error.message())
        ))
    })
}

fn without_value(message: &str) -> String {
    match message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, "a sequence")) => r#"expected a list, such as ["echo", "hello"]"#.to_owned(),
        Some((_, "a duration")) => r#"expected a duration, such as "90s""#.to_owned(),
        Some((_, expected)) => format!("expected {expected}"),
        None => message.to_owned(),
    }
}
