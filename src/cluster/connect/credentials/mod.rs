//! Turns a kubeconfig's user into a token or a certificate, by kubectl's rules.
//!
//! kube would run an exec plugin three times for each client that it builds, on the async runtime's thread, and would
//! spend an OIDC refresh token without saving the next one. So it is handed only what needs no fetching.

mod exec;
mod oidc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::AuthInfo;
use secrecy::ExposeSecret;

use super::config::Settings;
use crate::model::{ApiError, ErrorKind};

/// The kubelet replaces a service account's token well before it expires.
const TOKEN_FILE_LASTS: SignedDuration = SignedDuration::from_mins(1);

pub struct Credentials {
    /// The `Authorization` header.
    pub bearer: Option<HeaderValue>,
    /// The rest: a certificate, a password, impersonation.
    pub user: AuthInfo,
    /// When to fetch them again.
    pub expires: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
pub enum CredentialError {
    #[error("the token file {path} cannot be read: {cause}")]
    TokenFile { path: String, cause: std::io::Error },
    #[error("the token has a line break, or another character that HTTP does not allow")]
    BadToken,
    #[error("the kubeconfig's credential plugin {command} {cause}")]
    Exec { command: String, cause: exec::ExecError },
    #[error("the kubeconfig's OIDC token has expired, and {0}")]
    Oidc(#[from] oidc::OidcError),
    #[error("the login was cut short")]
    Aborted(#[from] tokio::task::JoinError),
}

impl From<CredentialError> for ApiError {
    fn from(error: CredentialError) -> Self {
        Self::new(ErrorKind::Unauthorized, error.to_string())
    }
}

impl Credentials {
    pub async fn obtain(settings: &Settings) -> Result<Self, CredentialError> {
        let mut user = settings.config.auth_info.clone();
        let (token, token_file, plugin) = (user.token.take(), user.token_file.take(), user.exec.take());
        let provider = user.auth_provider.take_if(|provider| provider.name == "oidc");
        let mut credentials = Self { bearer: None, user, expires: None };
        let inline = token.map(|token| token.expose_secret().to_owned());

        let (token, expires) = if let Some(path) = token_file {
            let token = std::fs::read_to_string(&path)
                .or_else(|cause| inline.ok_or(CredentialError::TokenFile { path, cause }))?;
            (Some(token), Timestamp::now().checked_add(TOKEN_FILE_LASTS).ok())
        } else if inline.is_some() {
            (inline, None)
        } else if let Some(provider) = provider {
            let token = oidc::id_token(provider.config, settings.user.as_ref()).await?;
            let expires = oidc::expiry(&token);
            (Some(token), expires)
        } else if let Some(plugin) = plugin
            && !credentials.has_certificate()
            && credentials.user.username.is_none()
        {
            let command = plugin.command.clone().unwrap_or_default();
            let issued = tokio::task::spawn_blocking(move || exec::run(&plugin)).await?;
            let issued = issued.map_err(|cause| CredentialError::Exec { command, cause })?;
            if let Some((certificate, key)) = issued.certificate_and_key {
                credentials.user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
                credentials.user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
            }
            (issued.token, issued.expires)
        } else {
            (None, None)
        };

        credentials.bearer = token.as_deref().map(bearer).transpose()?;
        // Credentials that arrive expired mean that a clock is wrong. They are used until the server refuses them.
        credentials.expires = expires.filter(|end| *end > Timestamp::now());
        Ok(credentials)
    }

    pub fn has_certificate(&self) -> bool {
        self.user.client_certificate.is_some() || self.user.client_certificate_data.is_some()
    }
}

fn bearer(token: &str) -> Result<HeaderValue, CredentialError> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| CredentialError::BadToken)?;
    value.set_sensitive(true);
    Ok(value)
}
