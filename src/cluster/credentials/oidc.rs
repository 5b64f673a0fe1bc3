//! The `oidc` auth provider. A refresh token may be good for one use only, so the next one is saved where kubectl looks.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use http::{Uri, header};
use http_body_util::{BodyExt, Limited};
use jiff::{SignedDuration, Timestamp};
use kube::config::Kubeconfig;
use kube::{Client, Config};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tower::BoxError;

use crate::cluster::config::UserEntry;
use crate::cluster::kubeconfig;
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
    let tokens = refreshed.map_err(|_| OidcError::Refused("it did not answer in time".to_owned()))??;
    // Even a reply with no ID token may have spent the old refresh token.
    replacement.save(&user.name, &tokens).map_err(unsaved)?;
    tokens.get(ID_TOKEN).cloned().ok_or_else(|| OidcError::Refused("its reply has no id_token".to_owned()))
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
    let field = |name| provider.get(name).ok_or(OidcError::Missing(name));
    let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let grant = format!("grant_type=refresh_token&refresh_token={}", encode(field(REFRESH_TOKEN)?));
    let (id, secret) = (encode(field("client-id")?), provider.get("client-secret").map(|secret| encode(secret)));

    let discovery = format!("{}/.well-known/openid-configuration", field("idp-issuer-url")?.trim_end_matches('/'));
    let discovered = call(provider, &discovery, http::Request::builder(), String::new()).await?;
    let endpoint = discovered["token_endpoint"].as_str();
    let endpoint = endpoint.ok_or_else(|| OidcError::Refused("it names no token_endpoint".to_owned()))?;

    // Issuers differ in where they want the client's name. Like kubectl, try the header and then the form.
    let post =
        || http::Request::builder().method("POST").header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
    let basic = BASE64_STANDARD.encode(format!("{id}:{}", secret.as_deref().unwrap_or_default()));
    let with_header = post().header(header::AUTHORIZATION, format!("Basic {basic}"));
    let reply = match call(provider, endpoint, with_header, grant.clone()).await {
        Ok(reply) => reply,
        Err(_) => {
            let secret = secret.map(|secret| format!("&client_secret={secret}")).unwrap_or_default();
            call(provider, endpoint, post(), format!("{grant}&client_id={id}{secret}")).await?
        }
    };
    let token = |(ours, theirs): (&str, &str)| {
        Some((ours.to_owned(), reply[theirs].as_str().filter(|token| !token.is_empty())?.to_owned()))
    };
    Ok([(ID_TOKEN, "id_token"), (REFRESH_TOKEN, "refresh_token")].into_iter().filter_map(token).collect())
}

async fn call(
    provider: &Provider,
    url: &str,
    request: http::request::Builder,
    body: String,
) -> Result<Value, OidcError> {
    let exchange = async {
        let url: Uri = url.parse()?;
        let path = url.path_and_query().map_or("/", |path| path.as_str());
        let request = request.uri(path).header(header::ACCEPT, "application/json").body(body.into_bytes().into())?;
        let (head, body) = issuer_client(provider, &url)?.send(request).await?.into_parts();
        let body = Limited::new(body, LONGEST_REPLY).collect().await?.to_bytes();
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !head.status.is_success() {
            let code = text::clip(reply["error"].as_str().unwrap_or_default(), 60);
            return Err(BoxError::from(format!("it answered {} {code}", head.status).trim_end()));
        }
        Ok(reply)
    };
    exchange.await.map_err(|error| {
        let first: &dyn std::error::Error = &*error;
        OidcError::Refused(
            std::iter::successors(Some(first), |&error| error.source()).last().unwrap_or(first).to_string(),
        )
    })
}

/// The issuer is described as a cluster, so that kube loads its certificate authority and honours `HTTPS_PROXY`.
fn issuer_client(provider: &Provider, url: &Uri) -> Result<Client, BoxError> {
    let (scheme, authority) = url.scheme().zip(url.authority()).ok_or("its URL is not absolute")?;
    let cluster = json!({"server": format!("{scheme}://{authority}"),
        "certificate-authority": provider.get("idp-certificate-authority"),
        "certificate-authority-data": provider.get("idp-certificate-authority-data")});
    let kubeconfig: Kubeconfig = serde_json::from_value(json!({"current-context": "issuer",
        "clusters": [{"name": "issuer", "cluster": cluster}],
        "contexts": [{"name": "issuer", "context": {"cluster": "issuer"}}]}))?;
    let mut config = Config::try_from(kubeconfig)?;
    config.default_retry = false;
    Ok(Client::try_from(config)?)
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
