//! Sets up rustls. Its cryptography comes from aws-lc, because ring has no P-521.
//!
//! A client certificate may be of X.509 version 1, which `openssl x509 -req` long made by default.
//! rustls parses our own certificate only to compare it with the key, and its parser knows only version 3. It skips
//! that comparison for a key that does not tell its public half. The server still refuses a pair that does not match,
//! and the check of the server's certificate is untouched.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, KeyProvider, aws_lc_rs};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{ClientConfig, SignatureAlgorithm, SignatureScheme};

use crate::cluster::web::Trust;

/// kube loads a client's key with the process's default provider.
pub fn install_provider() {
    // It fails only when it is already done.
    let _ = CryptoProvider { key_provider: &OpaqueKeys, ..aws_lc_rs::default_provider() }.install_default();
}

/// The settings of a client that has no certificate of its own.
pub fn anonymous_client(trust: &Trust) -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?.dangerous();
    Ok(builder.with_custom_certificate_verifier(Arc::new(trust.clone())).with_no_client_auth())
}

#[derive(Debug)]
struct OpaqueKeys;

impl KeyProvider for OpaqueKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(OpaqueKey(aws_lc_rs::sign::any_supported_type(&key)?)))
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
