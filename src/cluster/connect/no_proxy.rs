//! Which servers are reached without the environment's proxy.
//!
//! These are the rules of Go's `httpproxy` package, which kubectl follows. kube and reqwest each have other rules.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

/// Whether `url` is on loopback, or matches an entry of `no_proxy`, the value of `NO_PROXY`.
pub fn is_exempt(url: &Url, no_proxy: &str) -> bool {
    let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else { return false };
    let is_loopback = host == Host::Domain("localhost") || address(&host).is_some_and(|ip| ip.is_loopback());
    is_loopback || no_proxy.split(',').any(|entry| matches(entry.trim(), &host, port))
}

/// An entry that is empty or malformed matches nothing.
fn matches(entry: &str, host: &Host<&str>, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|ip| network.contains(&ip));
    }
    let (name, wanted_port) = split_port(entry);
    if wanted_port.is_some_and(|wanted| wanted.parse() != Ok(port)) {
        return false;
    }
    match host {
        Host::Domain(domain) => matches_domain(name, domain),
        _ => name.parse::<IpAddr>().is_ok_and(|ip| Some(ip.to_canonical()) == address(host)),
    }
}

/// `example.com` covers itself and its subdomains. `.example.com` and `*.example.com` cover only the subdomains.
fn matches_domain(entry: &str, domain: &str) -> bool {
    let only_below = entry.strip_prefix("*.").or_else(|| entry.strip_prefix('.'));
    // Parsing gives the entry the URL's spelling: lower case, and Punycode.
    let Ok(Host::Domain(parent)) = Host::parse(only_below.unwrap_or(entry)) else { return false };
    domain.ends_with(&format!(".{parent}")) || (only_below.is_none() && domain == parent)
}

fn split_port(entry: &str) -> (&str, Option<&str>) {
    let bracketed = entry.strip_prefix('[').and_then(|rest| rest.split_once("]:"));
    // Several colons outside brackets are those of an IPv6 address.
    let plain = entry.split_once(':').filter(|(_, port)| !port.contains(':'));
    match bracketed.or(plain) {
        Some((name, "")) => (name, None),
        Some((name, port)) => (name, Some(port)),
        None => (entry, None),
    }
}

fn address(host: &Host<&str>) -> Option<IpAddr> {
    match *host {
        Host::Domain(_) => None,
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.to_canonical()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_exempt_where_it_is_for_kubectl() {
        for (no_proxy, server, expected) in [
            ("", "api.corp.test", false),
            ("", "localhost:6443", true),
            ("", "127.8.0.1", true),
            ("", "[::1]", true),
            ("", "[::ffff:127.0.0.1]", true),
            ("", "localhost.corp.test", false),
            ("*", "api.corp.test", true),
            ("a.test, *", "192.0.2.1", true),
            ("corp.test", "corp.test", true),
            ("corp.test", "api.eu.corp.test:6443", true),
            ("corp.test", "megacorp.test", false),
            ("corp.test", "corp.test.other.test", false),
            (".corp.test", "api.corp.test", true),
            (".corp.test", "corp.test", false),
            ("*.corp.test", "api.corp.test", true),
            ("*.corp.test", "corp.test", false),
            ("*corp.test", "api.corp.test", false),
            ("CORP.test", "API.Corp.test", true),
            ("bücher.test", "api.xn--bcher-kva.test", true),
            ("corp.test:6443", "api.corp.test:6443", true),
            ("corp.test:6443", "api.corp.test", false),
            ("corp.test:443", "api.corp.test", true),
            ("corp.test:", "api.corp.test", true),
            ("corp.test,", "api.corp.test", true),
            ("other.test,", "api.corp.test", false),
            (" , other.test ,, corp.test ", "api.corp.test", true),
            (":443,.,[,a:b,192.0.2.0/99,https://corp.test", "api.corp.test", false),
            (":443,.,[,a:b,192.0.2.0/99,corp.test", "api.corp.test", true),
            ("192.0.2.1", "192.0.2.1:6443", true),
            ("192.0.2.1", "192.0.2.10", false),
            ("2.1,.2.1", "192.0.2.1", false),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("192.0.2.1:6443", "192.0.2.1", false),
            ("192.0.2.9/24", "192.0.2.1:6443", true),
            ("192.0.2.0/25", "192.0.2.200", false),
            ("0.0.0.0/0", "api.corp.test", false),
            ("2001:DB8:0::1", "[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]", false),
            ("2001:db8::/32", "[2001:db8::1]", true),
        ] {
            let url = Url::parse(&format!("https://{server}")).unwrap();
            assert_eq!(is_exempt(&url, no_proxy), expected, "{server} with NO_PROXY={no_proxy}");
        }
    }
}
