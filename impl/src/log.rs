//! What an attempt printed: one sequence of frames, each from one of its two streams.
//!
//! A frame is a byte for the stream, a little-endian `u32` for the length, and the bytes. The
//! executor and the store count offsets alike, so copying a chunk twice changes nothing.

use serde::{Deserialize, Serialize};

const HEADER_BYTES: usize = 5;

/// Which of an execution's two outputs some bytes were written to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Stream {
    /// File descriptor 1.
    Stdout = 1,
    /// File descriptor 2.
    Stderr = 2,
}

/// Whole frames that follow each other in a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    offset: u64,
    frames: Vec<u8>,
}

impl Chunk {
    /// About the most that one read of a log returns.
    pub const BYTES_MAX: usize = 128 << 10;

    /// One frame, which begins at `offset` and holds under 4 GiB.
    pub fn frame(offset: u64, stream: Stream, bytes: &[u8]) -> Self {
        let length = u32::try_from(bytes.len()).expect("a frame holds under 4 GiB");
        Self { offset, frames: [&[stream as u8], &length.to_le_bytes()[..], bytes].concat() }
    }

    /// The whole frames that `bytes` begins with, if there are any.
    pub fn from_bytes(offset: u64, bytes: Vec<u8>) -> Option<Self> {
        let mut chunk = Self { offset, frames: bytes };
        let whole = chunk.pieces().map(|(_, bytes)| HEADER_BYTES + bytes.len()).sum();
        chunk.frames.truncate(whole);
        (whole > 0).then_some(chunk)
    }

    /// The frames with their headers, as [`Chunk::from_bytes`] takes them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.frames
    }

    /// Where it begins in the log, in bytes. Headers count.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Where the next chunk begins, unless some of the log has been dropped.
    pub fn end(&self) -> u64 {
        self.offset + self.frames.len() as u64
    }

    /// Each frame's stream and bytes, in order.
    pub fn pieces(&self) -> impl Iterator<Item = (Stream, &[u8])> {
        let mut rest = &self.frames[..];
        std::iter::from_fn(move || {
            let ([stream, length @ ..], body) = rest.split_first_chunk::<HEADER_BYTES>()?;
            let stream =
                [Stream::Stdout, Stream::Stderr].into_iter().find(|&s| s as u8 == *stream)?;
            let bytes;
            (bytes, rest) = body.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some((stream, bytes))
        })
    }
}
