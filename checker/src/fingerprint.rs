//! The 64 bits by which states are told apart.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::xxh3_64;

use crate::broken::Broken;

/// A state that counts as the same as another if their fingerprints are equal.
#[derive(Clone, Debug)]
pub(crate) struct Fingerprinted<W> {
    pub world: Box<W>,
    pub faults_left: u8,
    /// What the last step broke.
    pub broken: Broken,
    pub fingerprint: u64,
}

impl<W> Hash for Fingerprinted<W> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.fingerprint);
    }
}

impl<W> PartialEq for Fingerprinted<W> {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

/// A world hashes as hundreds of tiny writes, which are quicker to gather and hash at once.
pub(crate) fn hash(value: &impl Hash) -> u64 {
    struct Bytes(Vec<u8>);

    impl Hasher for Bytes {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            xxh3_64(&self.0)
        }
    }

    let mut bytes = Bytes(Vec::with_capacity(2048));
    value.hash(&mut bytes);
    bytes.finish()
}
