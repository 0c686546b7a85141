//! The cryptography behind all our TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[expect(deprecated, reason = "ring is the provider that kube is built with")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// reqwest takes the process's provider.
pub(super) fn install_provider() {
    CryptoProvider::clone(&provider()).install_default().ok();
}
