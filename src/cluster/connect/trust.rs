//! Checks a server's certificate.
//!
//! rustls refuses a server's certificate that is marked as an authority, which is what `openssl req -x509` makes. Go
//! accepts a certificate that is itself among the trusted ones, for its own names and dates, and so do we.

use std::path::PathBuf;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_platform_verifier::Verifier;
use x509_cert::Certificate;
use x509_cert::der::Decode;

static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| aws_lc_rs::default_provider().signature_verification_algorithms);

/// It is loaded at the first handshake, so that plain HTTP works on a machine that has no certificates.
static SYSTEM: LazyLock<Result<Verifier, Error>> =
    LazyLock::new(|| Verifier::new(aws_lc_rs::default_provider().into()));

type Authorities = Vec<CertificateDer<'static>>;

/// Whose certificates are believed.
#[derive(Clone, Debug)]
pub enum Trust {
    /// The system's authorities, or those in `SSL_CERT_FILE`.
    System,
    Given(Authorities),
    /// A pod's `ca.crt`, which the kubelet replaces when the authority changes. Each handshake reads it again.
    File(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error("the certificate authority {} cannot be read: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("the certificate authority is not valid base64")]
    NotBase64,
    #[error("the certificate authority is not valid PEM")]
    NotPem,
}

impl Trust {
    /// From PEM in base64, or else from a file of PEM. With neither, the system's authorities apply.
    pub fn load(base64: Option<&str>, file: Option<&str>) -> Result<Self, TrustError> {
        Ok(match (base64, file) {
            (Some(data), _) => Self::Given(parse(&BASE64_STANDARD.decode(data).map_err(|_| TrustError::NotBase64)?)?),
            (None, Some(path)) => Self::Given(read(path.into())?),
            (None, None) => Self::System,
        })
    }
}

fn read(path: PathBuf) -> Result<Authorities, TrustError> {
    parse(&std::fs::read(&path).map_err(|cause| TrustError::Unreadable { path, cause })?)
}

fn parse(pem: &[u8]) -> Result<Authorities, TrustError> {
    CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(|_| TrustError::NotPem)
}

/// What a server presented, and what it must be good for.
struct Presented<'a> {
    certificate: &'a CertificateDer<'a>,
    intermediates: &'a [CertificateDer<'a>],
    name: &'a ServerName<'a>,
    now: UnixTime,
}

impl Presented<'_> {
    fn verify(&self, authorities: &Authorities) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(self.certificate)?;
        if authorities.contains(self.certificate) {
            self.verify_dates()?;
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(authorities.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, self.intermediates, self.now, ALGORITHMS.all)
                .map_err(|refusal| self.explain(refusal))?;
        }
        verify_server_name(&parsed, self.name)
    }

    fn verify_by_system(&self, ocsp_response: &[u8]) -> Result<(), Error> {
        let system = SYSTEM.as_ref().map_err(Clone::clone)?;
        let Err(refusal) =
            system.verify_server_cert(self.certificate, self.intermediates, self.name, ocsp_response, self.now)
        else {
            return Ok(());
        };
        let authorities = rustls_native_certs::load_native_certs().certs;
        if authorities.contains(self.certificate) { self.verify(&authorities) } else { Err(self.explain(refusal)) }
    }

    /// rustls rejects a self-signed certificate for being a CA. This reports the real cause: it is not trusted.
    fn explain(&self, refusal: Error) -> Error {
        let is_self_signed = Certificate::from_der(self.certificate)
            .is_ok_and(|parsed| parsed.tbs_certificate().subject() == parsed.tbs_certificate().issuer());
        match refusal {
            Error::InvalidCertificate(CertificateError::Other(_)) if is_self_signed => {
                CertificateError::UnknownIssuer.into()
            }
            _ => refusal,
        }
    }

    fn verify_dates(&self) -> Result<(), CertificateError> {
        let certificate = Certificate::from_der(self.certificate).map_err(|_| CertificateError::BadEncoding)?;
        let validity = certificate.tbs_certificate().validity();
        let [not_before, not_after] =
            [validity.not_before, validity.not_after].map(|date| UnixTime::since_unix_epoch(date.to_unix_duration()));
        match self.now {
            time if time < not_before => Err(CertificateError::NotValidYetContext { time, not_before }),
            time if time > not_after => Err(CertificateError::ExpiredContext { time, not_after }),
            _ => Ok(()),
        }
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let presented = Presented { certificate, intermediates, name, now };
        match self {
            Self::System => presented.verify_by_system(ocsp_response)?,
            Self::Given(authorities) => presented.verify(authorities)?,
            Self::File(path) => {
                presented.verify(&read(path.clone()).map_err(|error| Error::General(error.to_string()))?)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &ALGORITHMS)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &ALGORITHMS)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};

    use super::*;

    /// Valid for `a.test` from 2020 to 2030.
    fn params(subject: &str) -> CertificateParams {
        let mut params = CertificateParams::new(["a.test".to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, subject);
        (params.not_before, params.not_after) = (date_time_ymd(2020, 1, 1), date_time_ymd(2030, 1, 1));
        params
    }

    fn authority() -> CertifiedIssuer<'static, KeyPair> {
        let mut params = params("authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512).unwrap()).unwrap()
    }

    fn is_accepted(trust: &Trust, certificate: &CertificateDer, name: &str, year: i32) -> bool {
        let seconds = date_time_ymd(year, 6, 1).unix_timestamp().unsigned_abs();
        let now = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
        trust.verify_server_cert(certificate, &[], &name.try_into().unwrap(), &[], now).is_ok()
    }

    #[test]
    fn a_certificate_is_good_only_under_its_own_authority_name_and_dates() {
        // The other authority has the same subject and names, and differs only in its key.
        let (own, other) = (authority(), authority());
        let issued = params("server").signed_by(&KeyPair::generate().unwrap(), &own).unwrap();
        for (kind, certificate) in [("self-signed", own.der()), ("issued", issued.der())] {
            for (trusted, name, year, expected) in [
                (vec![own.der()], "a.test", 2025, true),
                (vec![other.der(), own.der()], "a.test", 2025, true),
                (vec![certificate], "a.test", 2025, true),
                (vec![own.der()], "b.test", 2025, false),
                (vec![own.der()], "192.0.2.1", 2025, false),
                (vec![own.der()], "a.test", 2019, false),
                (vec![own.der()], "a.test", 2030, false),
                (vec![other.der()], "a.test", 2025, false),
                (vec![], "a.test", 2025, false),
            ] {
                let trust = Trust::Given(trusted.into_iter().cloned().collect());
                assert_eq!(is_accepted(&trust, certificate, name, year), expected, "{kind}, {name}, {year}");
            }
        }
    }

    #[test]
    fn a_pods_authority_can_be_replaced() {
        let (first, second, file) = (authority(), authority(), tempfile::NamedTempFile::new().unwrap());
        let trust = Trust::File(file.path().into());
        for (current, former) in [(&first, &second), (&second, &first)] {
            std::fs::write(&file, current.pem()).unwrap();
            assert!(is_accepted(&trust, current.der(), "a.test", 2025));
            assert!(!is_accepted(&trust, former.der(), "a.test", 2025));
        }
    }
}
