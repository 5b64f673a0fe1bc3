//! Lets rustls present an X.509 version 1 client certificate, which `openssl x509 -req` long made by default.
//!
//! rustls parses our own certificate only to compare it with the key, and its parser knows only version 3. It skips
//! that comparison for a key that does not tell its public half. The server still refuses a pair that does not match,
//! and the check of the server's certificate is untouched.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, KeyProvider, ring};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

/// kube takes no TLS settings from us but the process's default provider.
#[allow(deprecated, reason = "ring is the provider that kube is built with")]
pub fn accept_any_client_certificate() {
    // It fails only when it is already done.
    let _ = CryptoProvider { key_provider: &OpaqueKeys, ..ring::default_provider() }.install_default();
}

#[derive(Debug)]
struct OpaqueKeys;

impl KeyProvider for OpaqueKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(OpaqueKey(ring::sign::any_supported_type(&key)?)))
    }
}

#[derive(Debug)]
struct OpaqueKey(Arc<dyn SigningKey>);

impl SigningKey for OpaqueKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
