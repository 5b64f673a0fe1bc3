//! One throwaway certificate authority for each test process.

use std::sync::{Arc, LazyLock};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair, SigningKey,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::base64;

/// A certificate and its key, as PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

static CA: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| authority("e2e"));

/// What every server on loopback presents.
pub(crate) static LOOPBACK: LazyLock<Identity> = LazyLock::new(|| {
    let names = ["127.0.0.1".to_owned(), "localhost".to_owned()];
    issue(CertificateParams::new(names).unwrap(), "loopback", ExtendedKeyUsagePurpose::ServerAuth, p256_key())
});

pub(crate) fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

pub(crate) fn ca_pem() -> String {
    CA.pem()
}

/// The `caBundle` that trusts the harness's servers.
pub fn ca_bundle() -> String {
    base64(ca_pem())
}

/// A well-formed `caBundle` that trusts none of them, different on each call.
pub fn wrong_ca_bundle() -> String {
    base64(authority("another").pem())
}

/// The `user` of a kubeconfig that signs in with a client certificate.
pub fn client_certificate(user: &str, group: &str) -> crate::Value {
    client_identity(user, group, p256_key()).into_user()
}

/// The same with a P-521 key.
pub fn p521_client_certificate(user: &str, group: &str) -> crate::Value {
    client_identity(user, group, p521_key()).into_user()
}

/// The same with an X.509 version 1 certificate, which rcgen cannot make: no version field, and no extensions.
pub fn version_1_client_certificate(user: &str, group: &str) -> crate::Value {
    let identity = client_identity(user, group, p256_key());
    let modern = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
    let parts = der_elements(&modern);
    let signed = der(0x30, &der_elements(parts[0])[1..7].concat());
    let signature = der(0x03, &[vec![0], CA.key().sign(&signed).unwrap()].concat());
    let whole = base64(der(0x30, &[&signed, parts[1], &signature].concat()));
    let certificate = format!("-----BEGIN CERTIFICATE-----\n{whole}\n-----END CERTIFICATE-----\n");
    Identity { certificate, ..identity }.into_user()
}

impl Identity {
    /// A server's certificate as `openssl req -x509` makes it: signed by its own key, and marked as an authority.
    pub fn self_signed(name: &str) -> Self {
        Self::own_authority(name, 2999, &p256_key())
    }

    pub fn self_signed_p521(name: &str) -> Self {
        Self::own_authority(name, 2999, &p521_key())
    }

    pub fn self_signed_and_expired(name: &str) -> Self {
        Self::own_authority(name, 2001, &p256_key())
    }

    fn own_authority(name: &str, last_year: i32, key: &KeyPair) -> Self {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        Self { certificate: params.self_signed(key).unwrap().pem(), key: key.serialize_pem() }
    }

    fn into_user(self) -> crate::Value {
        crate::json!({"client-certificate-data": base64(self.certificate), "client-key-data": base64(self.key)})
    }
}

fn p256_key() -> KeyPair {
    KeyPair::generate().unwrap()
}

fn p521_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512).unwrap()
}

fn client_identity(user: &str, group: &str, key: KeyPair) -> Identity {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::OrganizationName, group);
    issue(params, user, ExtendedKeyUsagePurpose::ClientAuth, key)
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let head = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![tag, short],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&head, content].concat()
}

/// The elements of a DER sequence, each with its own tag and length.
fn der_elements(sequence: &[u8]) -> Vec<&[u8]> {
    let sizes = |element: &[u8]| match element[1] {
        0x81 => (3, usize::from(element[2])),
        0x82 => (4, usize::from(u16::from_be_bytes([element[2], element[3]]))),
        short => (2, usize::from(short)),
    };
    let (mut rest, mut elements) = (&sequence[sizes(sequence).0..], Vec::new());
    while !rest.is_empty() {
        let (head, content) = sizes(rest);
        elements.push(rest.split_off(..head + content).unwrap());
    }
    elements
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, p256_key()).unwrap()
}

fn issue(mut params: CertificateParams, name: &str, purpose: ExtendedKeyUsagePurpose, key: KeyPair) -> Identity {
    params.distinguished_name.push(DnType::CommonName, name);
    params.extended_key_usages = vec![purpose];
    Identity { certificate: params.signed_by(&key, &CA).unwrap().pem(), key: key.serialize_pem() }
}
