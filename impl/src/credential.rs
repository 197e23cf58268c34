//! What lets a running attempt speak for itself, and for nothing else.

use jobproof_model::lifecycle::{AttemptId, JobId, Name};

/// Tells one store from every other, and signs its attempts' credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    /// Not a secret: it shows in the names of executions.
    pub id: u64,
    /// The key that signs credentials. `Debug` leaves it out.
    pub secret: [u8; 32],
}

impl Identity {
    /// One for a store that has none yet.
    pub fn random() -> Self {
        Self { id: rand::random(), secret: rand::random() }
    }

    /// Marks what belongs to this store, where several may share an executor.
    pub fn name(&self) -> Name {
        smol_str::format_smolstr!("{:016x}", self.id)
    }

    /// The attempt's token, as `JOB.ATTEMPT.SIGNATURE`. It is the same on every node.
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
