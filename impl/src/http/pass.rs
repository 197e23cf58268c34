//! What the web page holds in place of the token: it expires, and cannot submit a command.

use std::time::Duration;

use jobproof_model::lifecycle::Timestamp;

pub(super) const LIFE: Duration = Duration::from_hours(12);

/// Signs with the token, so a pass outlasts a restart of the node, and ends with a new token.
pub(super) struct Signer([u8; 32]);

impl Signer {
    pub fn new(token: &str) -> Self {
        Self(blake3::derive_key("jobproof passes, format 1", token.as_bytes()))
    }

    pub fn issue(&self, expires_at: Timestamp) -> String {
        let expiry = expires_at.0.to_string();
        format!("{expiry}-{}", blake3::keyed_hash(&self.0, expiry.as_bytes()))
    }

    pub fn is_valid(&self, pass: &str, now: Timestamp) -> bool {
        pass.split_once('-').is_some_and(|(expiry, signature)| {
            // Hashes are compared in constant time.
            signature.parse().ok() == Some(blake3::keyed_hash(&self.0, expiry.as_bytes()))
                && expiry.parse().is_ok_and(|expiry| now < Timestamp(expiry))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pass_ends_at_its_time_cannot_be_extended_and_fits_one_token() {
        let signer = Signer::new("token");
        let pass = signer.issue(Timestamp(10));
        assert!(signer.is_valid(&pass, Timestamp(9)));
        assert!(!signer.is_valid(&pass, Timestamp(10)));
        assert!(!signer.is_valid(&format!("9{pass}"), Timestamp(9)));
        assert!(!Signer::new("other").is_valid(&pass, Timestamp(9)));
    }
}
