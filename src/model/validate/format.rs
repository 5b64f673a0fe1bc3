//! The formats that the API server checks. They are not JSON Schema's, and it ignores all others.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use regex::Regex;

use super::pattern::built_in;
use crate::model::server::ServerVersion;

/// Whether `$text` matches, with the pattern compiled on first use.
macro_rules! is_match {
    ($text:expr, $pattern:expr) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| built_in(&$pattern));
        REGEX.is_match($text)
    }};
}

#[derive(Clone, Copy)]
pub enum Format {
    Text(fn(&str) -> bool),
    Number(fn(f64) -> bool),
    /// Hardly any CRD uses it, so a value counts as not evaluated.
    LeftToServer,
}

pub fn named(name: &str) -> Option<Format> {
    // To the server, `date-time` and `datetime` are one format.
    Some(Format::Text(match name.replace('-', "").as_str() {
        "int32" => return Some(Format::Number(|number| (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&number))),
        "float" => return Some(Format::Number(|number| (number as f32).is_finite())),
        "creditcard" | "isbn" | "isbn10" | "isbn13" => return Some(Format::LeftToServer),
        "bsonobjectid" => |text| is_match!(text, "^[0-9a-fA-F]{24}$"),
        "byte" => |text| is_match!(text, "^(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:==|[A-Za-z0-9+/][A-Za-z0-9+/=])$"),
        "cidr" => is_cidr,
        "date" => is_date,
        "datetime" => is_date_time,
        "duration" => is_duration,
        "email" => is_email,
        "hexcolor" => |text| is_match!(text, "^#?(?:[0-9a-fA-F]{3}){1,2}$"),
        "hostname" => is_hostname,
        "ipv4" => |text| text.contains('.') && address_bits(text).is_some(),
        "ipv6" => |text| text.parse::<Ipv6Addr>().is_ok(),
        "k8slongname" => is_dns_subdomain,
        "k8sshortname" => is_dns_label,
        "mac" => is_mac,
        "rgbcolor" => is_rgb_color,
        "ssn" => |text| is_match!(text, "^[0-9]{3}[- ][0-9]{2}[- ][0-9]{4}$"),
        "uri" => is_uri,
        "uuid" => |text| uuid_marks(text).is_some(),
        "uuid3" => |text| matches!(uuid_marks(text), Some((3, _))),
        "uuid4" => |text| matches!(uuid_marks(text), Some((4, 8..=11))),
        "uuid5" => |text| matches!(uuid_marks(text), Some((5, 8..=11))),
        _ => return None,
    }))
}

/// Whether this server checks a format, if that can be told.
///
/// The formats of names are listed from 1.34, but it lets any value through. Which version ends that is not known.
pub fn is_enforced(name: &str, server: ServerVersion) -> Option<bool> {
    match name {
        "int32" | "float" => server.is_at_least(36),
        "k8s-long-name" | "k8s-short-name" => server.is_at_least(35).filter(|is_later| !is_later),
        _ => Some(true),
    }
}

const DNS_LABEL: &str = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?";

pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_match!(text, format!("^{DNS_LABEL}$"))
}

pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && is_match!(text, format!(r"^{DNS_LABEL}(?:\.{DNS_LABEL})*$"))
}

/// The length of an IP address in bits. The server allows leading zeros.
fn address_bits(text: &str) -> Option<u32> {
    static LEADING_ZEROS: LazyLock<Regex> = LazyLock::new(|| built_in(r"(^|[.:])0+([0-9a-fA-F])"));
    let text = LEADING_ZEROS.replace_all(text, "$1$2");
    text.parse::<Ipv4Addr>().map(|_| 32).or_else(|_| text.parse::<Ipv6Addr>().map(|_| 128)).ok()
}

fn is_cidr(text: &str) -> bool {
    let Some((address, prefix)) = text.split_once('/') else { return false };
    !prefix.starts_with('+')
        && address_bits(address).zip(prefix.parse::<u32>().ok()).is_some_and(|(all, some)| some <= all)
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        let is_group = |group: &str| group.len() == width && group.bytes().all(|byte| byte.is_ascii_hexdigit());
        text.split(separator).all(is_group) && matches!(text.split(separator).count() * width / 2, 6 | 8 | 20)
    })
}

pub fn is_date(text: &str) -> bool {
    is_match!(text, "^[0-9]{4}-[0-9]{2}-[0-9]{2}$") && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    let mut parts = text.split(['T', 't']);
    let (Some(date), Some(time)) = (parts.next(), parts.next()) else { return false };
    is_date(date)
        && is_match!(time, "^(?:[01][0-9]|2[0-3])(?::[0-5][0-9]){2}(?:.[0-9]+)?(?:[Zz]|[-+][0-9]{2}:[0-9]{2})$")
}

/// Go's `1h30m`, or any text that has a number with a unit in it, such as `3 days`.
fn is_duration(text: &str) -> bool {
    const SHORT: &str = "ns|us|µs|ms|s|m|h|hr|d|w|wk";
    const LONG: &str = "nano|micro|milli|sec|min|hour|day|week";
    is_match!(text, r"^[-+]?(?:0|(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:ns|us|µs|μs|ms|s|m|h))+)$")
        || is_match!(text, format!(r"(?i)[0-9][\t\n\f\r ]*(?:(?:{SHORT})(?:$|[^a-zµ])|{LONG})"))
}

/// An address of RFC 5322, alone or after a name.
fn is_email(text: &str) -> bool {
    const ATOM: &str = r#"[^\x00-\x20\x7f()<>\[\]:;@\\,."]+"#;
    is_match!(text, {
        let dotted = format!(r"{ATOM}(?:\.{ATOM})*");
        let address = format!(r#"(?:{dotted}|"(?:[^"\\]|\\.)+")@(?:{dotted}|\[[0-9a-fA-F.:]+\])"#);
        format!(r#"^[ \t]*(?:{address}|(?:"[^"]*"|[^<>@,;:"])*<{address}>)[ \t]*(?:\(.*\)[ \t]*)?$"#)
    })
}

/// One label with a dash in second place at most, or several that end in a label of letters.
fn is_hostname(text: &str) -> bool {
    const SIGN: &str = r"[0-9\p{S}\p{L}]";
    let is_shaped = is_match!(text, {
        let label = format!("{SIGN}(?:(?:{SIGN}|-)*{SIGN})?");
        format!(r"^(?:{SIGN}-?{SIGN}*|(?:{label}\.)+\p{{L}}{{2,}})$")
    });
    is_shaped && text.len() <= 255 && text.split('.').all(|label| label.len() <= 63)
}

/// What Go takes for the target of an HTTP request: a URL with a scheme, or an absolute path.
pub fn is_uri(text: &str) -> bool {
    if text.contains(|c: char| c.is_ascii_control()) {
        return false;
    }
    let before_query = text.split('?').next().unwrap_or_default();
    let is_escaped = !is_match!(before_query, "%(?:.?$|[^0-9a-fA-F]|.[^0-9a-fA-F])");
    if text.starts_with('/') {
        return is_escaped;
    }
    let Some((scheme, rest)) = before_query.split_once(':') else { return text == "*" };
    let has_valid_host = rest.strip_prefix("//").is_none_or(|rest| {
        let authority = rest.split('/').next().unwrap_or_default();
        is_match!(authority, r#"^(?:[-A-Za-z0-9._:~!$&'()*+,;=%@]*@)?(?:\[[^ ]*\](?::[0-9]*)?|[^ #@\[\\^`{|}]*:[0-9]*|[^ #:@\[\\^`{|}]*)$"#)
    });
    is_match!(scheme, "^[A-Za-z][-+.A-Za-z0-9]*$") && has_valid_host && (is_escaped || !rest.starts_with('/'))
}

/// The digits of a UUID that give its version and its variant.
pub fn uuid_marks(text: &str) -> Option<(u32, u32)> {
    if !is_match!(text, "^[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}$") {
        return None;
    }
    let mut digits = text.chars().filter_map(|c| c.to_digit(16));
    digits.nth(12).zip(digits.nth(3))
}

fn is_rgb_color(text: &str) -> bool {
    const CHANNEL: &str = r"\s*(?:[1-9]?[0-9]|1[0-9]{2}|2[0-4][0-9]|25[0-5])\s*";
    is_match!(text, format!(r"^rgb\({CHANNEL},{CHANNEL},{CHANNEL}\)$"))
}
