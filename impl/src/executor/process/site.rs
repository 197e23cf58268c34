//! The folder that holds an executor's executions, and what makes it this one and no other.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::folder::{if_there, private};
use crate::executor::{Name, Site};

/// Covers every file below the folder.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Label {
    format: u32,
    id: Name,
}

pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// The site includes the folder's inode. In a copy the supervisors would look dead, and jobs that
/// run well would be reported lost.
pub(super) fn open(folder: &Path) -> io::Result<Site> {
    create_folder(folder)?;
    let path = folder.join("site.json");
    if if_there(path.metadata())?.is_none() {
        let label = Label { format: FORMAT, id: format!("{:016x}", rand::random::<u64>()).into() };
        let draft = path.with_extension("new");
        let mut file = private().write(true).truncate(true).open(&draft)?;
        file.write_all(&serde_json::to_vec(&label)?)?;
        file.sync_all()?;
        fs::rename(draft, &path)?;
        fs::File::open(folder)?.sync_all()?;
    }
    match serde_json::from_slice(&fs::read(path)?)? {
        Label { format: FORMAT, id } => {
            Ok(Site::Named(format!("{id}-{}", folder.metadata()?.ino()).into()))
        }
        Label { format, .. } => Err(io::Error::other(format!(
            "it has format {format}, and this version of jobproof reads format {FORMAT}; upgrade jobproof"
        ))),
    }
}
