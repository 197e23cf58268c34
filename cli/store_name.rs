//! A store, as a user names it.

use std::io;
use std::path::{Path, PathBuf};

use jobproof_manager::store::{PostgresStore, SqliteStore, Store};
use serde::Deserialize;

use crate::output::Failure;

/// It is never printed, since a URL may hold a password.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub enum StoreName {
    File(PathBuf),
    Url(String),
}

impl From<String> for StoreName {
    fn from(text: String) -> Self {
        // A mistyped URL, or one of libpq's strings, must not become the name of a file.
        let is_url = text.contains("://")
            || text.starts_with("postgres") && text.contains(':')
            || text.contains("host=")
            || text.contains("password=");
        if is_url { Self::Url(text) } else { Self::File(text.into()) }
    }
}

impl StoreName {
    pub fn starting_from(self, folder: &Path) -> Self {
        match self {
            Self::File(path) => Self::File(folder.join(path)),
            url => url,
        }
    }

    /// The text that names it from any folder.
    pub fn absolute(&self) -> io::Result<String> {
        match self {
            Self::Url(url) => Ok(url.clone()),
            Self::File(path) => std::path::absolute(path)?
                .into_string()
                .map_err(|_| io::Error::other("its name is not Unicode")),
        }
    }

    /// The store, and words for it that are safe to show.
    pub fn open(&self) -> Result<(Box<dyn Store>, String), Failure> {
        Ok(match self {
            Self::File(path) => {
                let store = SqliteStore::open(path).map_err(Failure::bad_input)?;
                (Box::new(store), path.display().to_string())
            }
            Self::Url(url) => {
                let store = PostgresStore::new(url).map_err(Failure::bad_input)?;
                let shown = store.to_string();
                (Box::new(store), shown)
            }
        })
    }
}
