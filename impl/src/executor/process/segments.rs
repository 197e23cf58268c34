//! An execution's log on disk: files named by their offset, of which only the last few are kept.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use super::folder::{Folder, if_there, private};
use crate::log::{Chunk, Stream};

/// So a log takes a quarter more room than its limit.
const FULL_SEGMENTS: u64 = 4;

pub(super) struct Writer {
    folder: Folder,
    bytes_max: u64,
    offsets: VecDeque<u64>,
    file: Option<File>,
    end: u64,
}

impl Writer {
    pub fn new(folder: Folder, bytes_max: u64) -> Self {
        Self { folder, bytes_max, offsets: VecDeque::new(), file: None, end: 0 }
    }

    /// Output that a full disk refuses is dropped, and leaves a gap that readers can see.
    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        let frame = Chunk::frame(self.end, stream, bytes);
        let is_full = |offset| self.end - offset >= self.bytes_max / FULL_SEGMENTS;
        if self.file.is_none() || self.offsets.back().is_some_and(is_full) {
            self.begin_segment();
        }
        self.file.take_if(|file| file.write_all(frame.as_bytes()).is_err());
        self.end = frame.end();
    }

    fn begin_segment(&mut self) {
        while self.offsets.get(1).is_some_and(|second| self.end - second >= self.bytes_max) {
            self.offsets.pop_front().map(|oldest| fs::remove_file(path(&self.folder, oldest)));
        }
        self.file = private().write(true).open(path(&self.folder, self.end)).ok();
        self.offsets.extend(self.file.as_ref().map(|_| self.end));
    }
}

/// The first frames that are still there at or after `from`.
pub(super) fn read(folder: &Folder, from: u64) -> io::Result<Option<Chunk>> {
    let mut offsets = Vec::<u64>::new();
    for entry in if_there(fs::read_dir(&folder.0))?.into_iter().flatten() {
        let name = entry?.file_name();
        offsets
            .extend(name.to_str().and_then(|name| name.strip_prefix("log.")?.parse::<u64>().ok()));
    }
    offsets.sort_unstable();
    for offset in offsets {
        let Some(mut file) = if_there(File::open(path(folder, offset)))? else { continue };
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(from.saturating_sub(offset)))?;
        file.take(Chunk::BYTES_MAX as u64).read_to_end(&mut bytes)?;
        if let Some(chunk) = Chunk::from_bytes(from.max(offset), bytes) {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}

fn path(folder: &Folder, offset: u64) -> PathBuf {
    folder.0.join(format!("log.{offset}"))
}
