//! The guard's self-signed certificate, and the `caBundle` that makes the API server trust it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use serde_json::Value;
use x509_cert::der::Decode;

use crate::api::PRODUCT;

const LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);
/// A certificate is dated back by this, for an API server whose clock is behind.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
/// How long the certificate before it stays trusted, so that every replica can change over.
const OVERLAP: Duration = Duration::from_secs(15 * 60);
const PEM_END: &str = "-----END CERTIFICATE-----\n";

pub struct GuardCertificate {
    pub pem: String,
    pub tls: Arc<ServerConfig>,
    der: CertificateDer<'static>,
    /// Both since the epoch.
    not_before: Duration,
    not_after: Duration,
}

/// Returns a new certificate and its key, both in PEM.
pub fn issue(hosts: &[String], now: Timestamp) -> Result<(String, String), rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, format!("{PRODUCT} guard {}", now.as_millisecond()));
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.not_before = rcgen::date_time_ymd(1970, 1, 1) + since_epoch(now) - CLOCK_SKEW;
    params.not_after = params.not_before + LIFETIME;
    let key = KeyPair::generate()?;
    Ok((params.self_signed(&key)?.pem(), key.serialize_pem()))
}

impl GuardCertificate {
    /// `None` unless the two are a certificate and its key.
    pub fn load(pem: &str, key: &str) -> Option<Self> {
        let der = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
        let validity = *x509_cert::Certificate::from_der(&der).ok()?.tbs_certificate().validity();
        let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().ok()?.with_no_client_auth();
        let tls =
            builder.with_single_cert(vec![der.clone()], PrivateKeyDer::from_pem_slice(key.as_bytes()).ok()?).ok()?;
        let (not_before, not_after) = (validity.not_before.to_unix_duration(), validity.not_after.to_unix_duration());
        Some(Self { pem: pem.to_owned(), tls: tls.into(), der, not_before, not_after })
    }

    /// Whether it names all the hosts, and has a third of its life left.
    pub fn will_do(&self, hosts: &[String], now: Timestamp) -> bool {
        let renew_at = self.not_after - self.not_after.saturating_sub(self.not_before) / 3;
        let names = |host: &String| match (ParsedCertificate::try_from(&self.der), ServerName::try_from(host.as_str()))
        {
            (Ok(parsed), Ok(name)) => rustls::client::verify_server_name(&parsed, &name).is_ok(),
            _ => false,
        };
        (self.not_before..renew_at).contains(&since_epoch(now)) && hosts.iter().all(names)
    }

    /// What a `caBundle` that is now `current` should be.
    pub fn bundle(&self, current: &str, now: Timestamp) -> String {
        let is_new = since_epoch(now) < self.not_before + CLOCK_SKEW + OVERLAP;
        let earlier = current.strip_prefix(&self.pem).unwrap_or(current);
        match earlier.split_once(PEM_END) {
            Some((last, _)) if is_new => format!("{}{last}{PEM_END}", self.pem),
            _ => self.pem.clone(),
        }
    }
}

/// The name or the address by which the API server calls a webhook with this `clientConfig`.
pub fn host(client: &Value) -> Option<String> {
    if let Some(url) = client["url"].as_str() {
        return Some(url::Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']']).to_owned());
    }
    Some(format!("{}.{}.svc", client["service"]["name"].as_str()?, client["service"]["namespace"].as_str()?))
}

fn since_epoch(time: Timestamp) -> Duration {
    Duration::from_secs(time.as_second().unsigned_abs())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn day(day: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + day * 24 * 3600).unwrap()
    }

    fn issued(host: &str, on: i64) -> GuardCertificate {
        let (pem, key) = issue(&[host.to_owned()], day(on)).unwrap();
        GuardCertificate::load(&pem, &key).unwrap()
    }

    #[test]
    fn a_certificate_is_renewed_for_another_host_or_with_a_third_of_its_life_left() {
        for (client, name) in [
            (json!({"service": {"name": "guard", "namespace": "ops"}}), "guard.ops.svc"),
            (json!({"url": "https://127.0.0.1:9443/validate"}), "127.0.0.1"),
            (json!({"url": "https://[::1]/validate"}), "::1"),
        ] {
            assert_eq!(host(&client).unwrap(), name);
            let certificate = issued(name, 0);
            let cases = [(name, -1), (name, 0), (name, 240), (name, 245), ("other.svc", 0)];
            let will_do = cases.map(|(host, on)| certificate.will_do(&[host.to_owned()], day(on)));
            assert_eq!(will_do, [false, true, true, false, false], "{name}");
        }
    }

    #[test]
    fn a_damaged_secret_is_not_served() {
        let [(pem, key), (_, other_key)] = [0, 1].map(|on| issue(&["a.svc".to_owned()], day(on)).unwrap());
        for (pem, key) in [("", ""), (&*pem, ""), (&*pem, &*other_key), (&pem[..100], &*key)] {
            assert!(GuardCertificate::load(pem, key).is_none());
        }
    }

    #[test]
    fn the_certificate_before_stays_trusted_only_for_a_while() {
        let (old, new) = (issued("a.svc", 0), issued("a.svc", 250));
        let both = format!("{}{}", new.pem, old.pem);
        for (current, on, expected) in
            [("", 250, &new.pem), (&old.pem, 250, &both), (&both, 250, &both), (&both, 251, &new.pem)]
        {
            assert_eq!(new.bundle(current, day(on)), *expected);
        }
    }
}
