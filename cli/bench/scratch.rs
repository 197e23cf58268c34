//! The folder and the tables that a bench has to itself.

use std::path::Path;

use jobproof_manager::store::PostgresStore;
use tempfile::TempDir;

use crate::output::Failure;
use crate::store_name::StoreName;

pub struct Scratch {
    pub folder: TempDir,
    pub store: StoreName,
}

impl Scratch {
    /// Not in the system's temporary folder, which may be in memory and make commits free.
    pub fn beside(store: Option<&StoreName>) -> Result<Self, Failure> {
        let parent = match store {
            Some(StoreName::File(folder)) if folder.is_dir() => folder,
            Some(StoreName::File(file)) => file.parent().unwrap_or(file),
            _ => Path::new(""),
        };
        let folder = TempDir::with_prefix_in("jobproof-bench-", Path::new(".").join(parent));
        let folder = folder.map_err(|error| {
            Failure::bad_input(format!("cannot make a folder for the bench: {error}"))
        })?;
        let store = match store {
            // Of two schemas in a URL, the last counts.
            Some(StoreName::Url(url)) => {
                let joint = if url.contains('?') { '&' } else { '?' };
                let schema = format!("jobproof_bench_{:016x}", rand::random::<u64>());
                StoreName::Url(format!("{url}{joint}schema={schema}"))
            }
            _ => StoreName::File(folder.path().join("store.db")),
        };
        Ok(Self { folder, store })
    }

    pub fn remove(self) -> Result<(), Failure> {
        match &self.store {
            StoreName::File(_) => Ok(()),
            StoreName::Url(url) => {
                PostgresStore::new(url).and_then(PostgresStore::destroy).map_err(super::failed)
            }
        }
    }
}
