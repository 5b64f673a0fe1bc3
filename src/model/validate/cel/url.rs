//! `url()` and its parts. Go shows a URL as it is written, where the library would normalize it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use kube::core::cel::cel::extractors::This;
use kube::core::cel::cel::objects::Key;
use kube::core::cel::cel::{Context, ResolveResult, Value};
use regex::Regex;

use super::values::UNDECIDED;
use crate::model::validate::{format, pattern};

const GETTERS: [&str; 6] = ["getScheme", "getHost", "getHostname", "getPort", "getEscapedPath", "getQuery"];

/// A URL that has nothing to escape or to unescape. Each group is named for the function that gives it.
static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
    let host = r"(?<getHost>(?:(?<getHostname>[-A-Za-z0-9._]*)|\[(?<address>[0-9a-fA-F:]+)\])(?::(?<getPort>[0-9]+))?)";
    let path = "(?<getEscapedPath>/[-A-Za-z0-9._~/:@=+,]*)?";
    let rest = r"(?:\?(?<query>[-A-Za-z0-9._~/:=&,]*))?(?:#[-A-Za-z0-9._/]*)?";
    pattern::built_in(&format!(
        "^(?:(?<getScheme>[A-Za-z][-+.A-Za-z0-9]*)://(?:[-A-Za-z0-9._:]*@)?{host})?{path}{rest}$"
    ))
});

pub fn add_to(context: &mut Context) {
    context.add_function("isURL", |text: Arc<String>| format::is_uri(&text));
    context.add_function("url", parse);
    for getter in GETTERS {
        context.add_function(getter, move |This(url): This<Value>| -> ResolveResult {
            let Value::Map(parts) = url else { return Err(UNDECIDED) };
            parts.map.get(&Key::from(getter)).cloned().ok_or(UNDECIDED)
        });
    }
}

/// A map of its parts.
fn parse(text: Arc<String>) -> ResolveResult {
    let found = PLAIN.captures(&text).filter(|_| format::is_uri(&text) && !text.starts_with("//")).ok_or(UNDECIDED)?;
    let part = |name: &str| found.name(name).map_or("", |part| part.as_str());
    let mut query: HashMap<String, Vec<Value>> = HashMap::new();
    for (key, value) in url::form_urlencoded::parse(part("query").as_bytes()) {
        query.entry(key.into_owned()).or_default().push(value.into_owned().into());
    }
    let mut parts: HashMap<_, Value> = GETTERS.into_iter().map(|getter| (getter, part(getter).into())).collect();
    let scheme = part("getScheme").to_lowercase();
    parts.extend([
        // Two URLs are equal if they are written alike.
        ("text", format!("{scheme}{}", &text[scheme.len()..]).into()),
        ("getScheme", scheme.into()),
        ("getHostname", [part("getHostname"), part("address")].concat().into()),
        ("getQuery", query.into()),
    ]);
    Ok(parts.into())
}
