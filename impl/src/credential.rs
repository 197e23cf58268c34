//! What lets a running attempt speak for itself, and for nothing else.

use jobproof_model::lifecycle::{AttemptId, JobId, Name};

/// Tells one store from every other, and signs its attempts' credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    pub id: u64,
    pub secret: [u8; 32],
}

impl Identity {
    pub fn random() -> Self {
        Self { id: rand::random(), secret: rand::random() }
    }

    /// Marks what belongs to this store, where several may share an executor.
    pub fn name(&self) -> Name {
        smol_str::format_smolstr!("{:016x}", self.id)
    }

    pub fn credential(&self, attempt: AttemptId) -> String {
        let subject = format!("{}.{}", attempt.job, attempt.number);
        format!("{subject}.{}", blake3::keyed_hash(&self.secret, subject.as_bytes()))
    }

    /// The attempt that a credential was made for. Only its record says whether that is still live.
    pub fn verify(&self, credential: &str) -> Option<AttemptId> {
        let (subject, signature) = credential.rsplit_once('.')?;
        let (job, number) = subject.split_once('.')?;
        let attempt = AttemptId { job: JobId(job.parse().ok()?), number: number.parse().ok()? };
        // Hashes are compared in constant time.
        (blake3::keyed_hash(&self.secret, subject.as_bytes())
            == signature.parse::<blake3::Hash>().ok()?)
        .then_some(attempt)
    }
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name())
    }
}
