//! Parses the address of a server or a proxy, and keeps its password apart from what messages show.

use http::Uri;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

/// Why an address is invalid. No message quotes the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error(transparent)]
    Malformed(#[from] url::ParseError),
    #[error("it has another scheme")]
    Scheme,
    #[error("its host or its path is malformed")]
    Host,
}

pub struct Address {
    /// It has no user, password or query, so a message may show it.
    pub uri: Uri,
    pub login: Option<BasicLogin>,
}

pub struct BasicLogin {
    pub user: String,
    pub password: String,
}

impl Address {
    pub fn of(url: &Url) -> Result<Self, AddressError> {
        let uri = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]);
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = match (url.username(), url.password()) {
            ("", None) => None,
            (user, password) => Some(BasicLogin { user: decode(user), password: decode(password.unwrap_or_default()) }),
        };
        Ok(Self { uri: uri.parse().map_err(|_| AddressError::Host)?, login })
    }

    /// A kubeconfig's `server`.
    pub fn of_server(text: &str) -> Result<Self, AddressError> {
        let url = parse_url(text)?;
        if ["http", "https"].contains(&url.scheme()) { Self::of(&url) } else { Err(AddressError::Scheme) }
    }
}

pub fn has_scheme(text: &str) -> bool {
    text.contains("://")
}

/// As for kubectl, an address with no scheme means `http`.
pub fn parse_url(text: &str) -> Result<Url, url::ParseError> {
    if has_scheme(text) { Url::parse(text) } else { Url::parse(&format!("http://{text}")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_split_into_what_may_be_shown_and_its_login() {
        for (written, shown, login) in [
            ("https://a.test:6443", "https://a.test:6443/", None),
            ("https://a.test/clusters/me@prod", "https://a.test/clusters/me@prod", None),
            ("a.test", "http://a.test/", None),
            ("a.test:8080/", "http://a.test:8080/", None),
            ("[::1]:8080", "http://[::1]:8080/", None),
            ("https://me:p%40ss@a.test?token=t", "https://a.test/", Some("me p@ss")),
            ("me:p@ss@a.test:8080", "http://a.test:8080/", Some("me p@ss")),
            ("https://token@a.test", "https://a.test/", Some("token ")),
        ] {
            let address = Address::of_server(written).unwrap();
            assert_eq!(address.uri.to_string(), shown);
            assert_eq!(address.login.map(|login| format!("{} {}", login.user, login.password)).as_deref(), login);
        }
    }

    #[test]
    fn an_unusable_server_is_not_quoted() {
        for written in ["", "https://", "ftp://me:hunter2@a.test", "https://me:hunter2/x@a.test", "me:hunter2", "*:x"] {
            assert!(!Address::of_server(written).err().unwrap().to_string().contains("hunter2"), "{written}");
        }
    }
}
