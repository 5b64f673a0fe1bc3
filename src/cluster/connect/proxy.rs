//! Chooses the proxy for a server, as kubectl does.

use http::Uri;
use url::Url;

use super::address::{self, Address, AddressError};
use super::no_proxy;

const SOCKS_PORT: u16 = 1080;

/// Where the choice of a proxy comes from.
#[derive(Clone)]
pub enum ProxySource {
    Direct,
    /// A kubeconfig's `proxy-url`. It applies to loopback too, and `NO_PROXY` does not override it.
    Kubeconfig(String),
    Environment,
}

/// It names the setting and never quotes its value, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("{setting} is not the URL of an http, https or socks5 proxy: {cause}")]
pub struct ProxyError {
    setting: &'static str,
    cause: AddressError,
}

/// A proxy whose scheme is `http`, `https` or `socks5h`.
pub struct Proxy {
    /// With the user and the password.
    pub url: Url,
    pub address: Address,
}

impl ProxySource {
    pub fn proxy_for(&self, server: &Uri) -> Result<Option<Proxy>, ProxyError> {
        self.choose(server, |name| std::env::var(name).ok())
    }

    fn choose(&self, server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>, ProxyError> {
        let setting = match self {
            Self::Direct => None,
            Self::Kubeconfig(text) => Some(("proxy-url", text.clone())),
            Self::Environment => environment_setting(server, variable),
        };
        setting.map(|(setting, text)| parse(&text).map_err(|cause| ProxyError { setting, cause })).transpose()
    }
}

/// The name and the value of the variable that applies to `server`.
fn environment_setting(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<(&'static str, String)> {
    let first_set = |names: [&'static str; 2]| {
        names.into_iter().find_map(|name| Some((name, variable(name).filter(|value| !value.is_empty())?)))
    };
    let (_, exemptions) = first_set(["NO_PROXY", "no_proxy"]).unwrap_or_default();
    if Url::parse(&server.to_string()).is_ok_and(|url| no_proxy::is_exempt(&url, &exemptions)) {
        return None;
    }
    match server.scheme_str() {
        Some("http") => first_set(["HTTP_PROXY", "http_proxy"]),
        _ => first_set(["HTTPS_PROXY", "https_proxy"]),
    }
}

fn parse(text: &str) -> Result<Proxy, AddressError> {
    let mut url = address::parse_url(text)?;
    match url.scheme() {
        "http" | "https" => {}
        "socks5" | "socks5h" => {
            // Go leaves the server's name for the proxy to resolve under both schemes.
            url.set_scheme("socks5h").map_err(|()| AddressError::Scheme)?;
            url.set_port(url.port().or(Some(SOCKS_PORT))).map_err(|()| AddressError::Host)?;
        }
        _ => return Err(AddressError::Scheme),
    }
    Ok(Proxy { address: Address::of(&url)?, url })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` is written as in a shell.
    fn choose(source: &ProxySource, server: &str, variables: &str) -> Result<Option<Proxy>, ProxyError> {
        let variable = |name: &str| {
            variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        source.choose(&server.parse().unwrap(), variable)
    }

    #[test]
    fn the_environment_names_the_proxy_as_it_does_for_kubectl() {
        for (server, variables, expected) in [
            ("https://a.test", "", None),
            ("https://a.test", "HTTPS_PROXY=p.test:3128", Some("http://p.test:3128/")),
            ("https://a.test", "HTTPS_PROXY=me:secret@p.test:3128/", Some("http://me:secret@p.test:3128/")),
            ("https://a.test", "HTTPS_PROXY=https://p.test https_proxy=q.test", Some("https://p.test/")),
            ("https://a.test", "HTTPS_PROXY= https_proxy=q.test", Some("http://q.test/")),
            ("https://a.test", "HTTPS_PROXY=socks5://p.test", Some("socks5h://p.test:1080")),
            ("https://a.test", "HTTP_PROXY=p.test ALL_PROXY=p.test", None),
            ("http://a.test", "HTTPS_PROXY=p.test", None),
            ("http://a.test", "http_proxy=p.test", Some("http://p.test/")),
            ("https://a.test", "HTTPS_PROXY=p.test NO_PROXY= no_proxy=test", None),
            ("https://a.test", "HTTPS_PROXY=p.test NO_PROXY=b.test no_proxy=test", Some("http://p.test/")),
            ("https://127.0.0.1:6443", "HTTPS_PROXY=ftp://unusable", None),
        ] {
            let proxy = choose(&ProxySource::Environment, server, variables).unwrap();
            assert_eq!(proxy.as_ref().map(|proxy| proxy.url.as_str()), expected, "{server} with {variables}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_has_no_exemptions() {
        let source = ProxySource::Kubeconfig("http://p.test".to_owned());
        let proxy = choose(&source, "https://127.0.0.1", "HTTPS_PROXY=q.test NO_PROXY=*").unwrap();
        assert_eq!(proxy.unwrap().address.uri, "http://p.test/");
    }

    #[test]
    fn an_unusable_proxy_is_named_and_not_quoted() {
        for value in ["ftp://me:hunter2@p.test", "me:hunter2@p.test:port", "me:hunter2/x@p.test", "me:hunter2://x@p"] {
            let chosen = choose(&ProxySource::Environment, "https://a.test", &format!("https_proxy={value}"));
            let message = chosen.err().unwrap().to_string();
            assert!(message.starts_with("https_proxy ") && !message.contains("hunter2"), "{message}");
        }
    }
}
