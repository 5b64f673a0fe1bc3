//! The `oidc` auth provider. A refresh token may be good for one use only, so the next one is saved where kubectl looks.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{Method, header};
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use url::Url;

use crate::cluster::connect::config::UserEntry;
use crate::cluster::connect::{kubeconfig, web};
use crate::cluster::web::Trust;
use crate::model::text;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
/// A token with less time left could expire on its way.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_REFRESH: Duration = Duration::from_secs(30);
const LONGEST_REPLY: usize = 1 << 20;

/// The `config` of an `auth-provider`.
type Provider = HashMap<String, String>;

#[derive(Debug, thiserror::Error)]
pub enum OidcError {
    #[error("there is no {0} to refresh it with")]
    Missing(&'static str),
    #[error("a new one cannot be saved in {}: {cause}", file.display())]
    Unsaved { file: PathBuf, cause: io::Error },
    #[error("the issuer did not refresh it: {0}")]
    Refused(String),
}

/// A valid ID token: the kubeconfig's own, or a refreshed one.
pub async fn id_token(provider: Provider, user: Option<&UserEntry>) -> Result<String, OidcError> {
    if let Some(token) = valid_token(&provider) {
        return Ok(token);
    }
    let user = user.ok_or(OidcError::Missing("kubeconfig file"))?;
    let unsaved = |cause| OidcError::Unsaved { file: user.file.clone(), cause };
    let file = user.file.clone();
    let lock = tokio::task::spawn_blocking(move || lock_folder(&file)).await.map_err(io::Error::other);
    let _lock = lock.flatten().map_err(unsaved)?;

    // kubectl, or another context of the same user, may have refreshed it since the file was read.
    let provider = saved_provider(user).map_err(unsaved)?;
    if let Some(token) = valid_token(&provider) {
        return Ok(token);
    }
    let replacement = Replacement::prepare(&user.file).map_err(unsaved)?;
    let refreshed = tokio::time::timeout(LONGEST_REFRESH, refresh(&provider)).await;
    let tokens = refreshed.map_err(|_| refused("it did not answer in time"))??;
    // Even a reply with no ID token may have spent the old refresh token.
    replacement.save(&user.name, &tokens).map_err(unsaved)?;
    tokens.get(ID_TOKEN).cloned().ok_or_else(|| refused("its reply has no id_token"))
}

pub fn expiry(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    Timestamp::from_second(seconds as i64).ok()
}

fn valid_token(provider: &Provider) -> Option<String> {
    let token = provider.get(ID_TOKEN)?;
    (expiry(token)?.duration_since(Timestamp::now()) > MARGIN).then(|| token.clone())
}

/// Returns the new tokens, under the kubeconfig's names for them.
async fn refresh(provider: &Provider) -> Result<Provider, OidcError> {
    let field = |name| provider.get(name).map(String::as_str).ok_or(OidcError::Missing(name));
    let optional = |name: &str| provider.get(name).map(String::as_str);
    let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", field(REFRESH_TOKEN)?)];
    let (id, secret) = (field("client-id")?, optional("client-secret"));
    let trust = Trust::load(optional("idp-certificate-authority-data"), optional("idp-certificate-authority"));
    let trust = trust.map_err(refused)?;
    let request = |method, url: &str| web::request(method, &Url::parse(url).map_err(refused)?, &trust).map_err(refused);

    let discovery = format!("{}/.well-known/openid-configuration", field("idp-issuer-url")?.trim_end_matches('/'));
    let discovered = call(request(Method::GET, &discovery)?).await?;
    let endpoint = discovered["token_endpoint"].as_str().ok_or_else(|| refused("it names no token_endpoint"))?;

    // Issuers differ in where they want the client's name. Like kubectl, try the header and then the form.
    let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    let with_header = request(Method::POST, endpoint)?.basic_auth(encode(id), secret.map(encode)).form(&form);
    let reply = match call(with_header).await {
        Ok(reply) => reply,
        Err(_) => {
            form.push(("client_id", id));
            form.extend(secret.map(|secret| ("client_secret", secret)));
            call(request(Method::POST, endpoint)?.form(&form)).await?
        }
    };
    let token = |(ours, theirs): (&str, &str)| {
        Some((ours.to_owned(), reply[theirs].as_str().filter(|token| !token.is_empty())?.to_owned()))
    };
    Ok([(ID_TOKEN, "id_token"), (REFRESH_TOKEN, "refresh_token")].into_iter().filter_map(token).collect())
}

async fn call(request: RequestBuilder) -> Result<Value, OidcError> {
    let reply = web::send(request.header(header::ACCEPT, "application/json"), LONGEST_REPLY).await.map_err(refused)?;
    let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    if !reply.status().is_success() {
        let code = text::clip(body["error"].as_str().unwrap_or_default(), 60);
        return Err(refused(format!("it answered {} {code}", reply.status()).trim_end()));
    }
    Ok(body)
}

fn refused(cause: impl ToString) -> OidcError {
    OidcError::Refused(cause.to_string())
}

/// Lets one refresh run at a time, in this process or another. The file itself is replaced, so it cannot carry the lock.
fn lock_folder(file: &Path) -> io::Result<File> {
    if !file.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let folder = File::open(file.canonicalize()?.with_file_name(""))?;
    folder.lock()?;
    Ok(folder)
}

fn saved_provider(user: &UserEntry) -> io::Result<Provider> {
    let mut users =
        kubeconfig::read(&user.file).map_err(io::Error::other)?.into_iter().flat_map(|file| file.auth_infos);
    let provider = users.find(|entry| entry.name == user.name).and_then(|entry| entry.auth_info?.auth_provider);
    provider.map(|provider| provider.config).ok_or_else(user_is_gone)
}

fn user_is_gone() -> io::Error {
    io::Error::other("the user is no longer in it")
}

/// The next content of a kubeconfig. It is made ready first, so that no token is spent whose successor cannot be saved.
struct Replacement {
    path: PathBuf,
    next: NamedTempFile,
}

impl Replacement {
    fn prepare(file: &Path) -> io::Result<Self> {
        let path = file.canonicalize()?;
        let metadata = File::options().write(true).open(&path)?.metadata()?;
        let next = NamedTempFile::new_in(path.with_file_name(""))?;
        next.as_file().set_permissions(metadata.permissions())?;
        // Under sudo, the file must stay its owner's.
        fchown(next.as_file(), Some(metadata.uid()), None)?;
        Ok(Self { path, next })
    }

    /// Like kubectl, it writes the whole file anew, without its comments.
    fn save(mut self, user: &str, tokens: &Provider) -> io::Result<()> {
        let mut documents = kubeconfig::documents(&fs::read(&self.path)?).map_err(io::Error::other)?;
        let mut users = documents.iter_mut().filter_map(|document| document.get_mut("users")?.as_array_mut()).flatten();
        let entry = users.find(|entry| entry["name"] == user);
        let provider = entry.and_then(|entry| entry.pointer_mut("/user/auth-provider/config")?.as_object_mut());
        provider.ok_or_else(user_is_gone)?.extend(tokens.iter().map(|(name, token)| (name.clone(), json!(token))));
        self.next.write_all(serde_saphyr::to_string_multiple(&documents).map_err(io::Error::other)?.as_bytes())?;
        self.next.as_file().sync_all()?;
        self.next.persist(&self.path)?;
        Ok(())
    }
}
