//! Keeps outside text harmless: no control characters, no object's values, no shell syntax.

use serde_json::Value;

/// Spells out control characters, which could otherwise drive a terminal or forge a log line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// At most `bytes` long, with an ellipsis where something was cut.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))])
}

/// One word of a suggested command.
pub fn shell_word(word: &str) -> String {
    shell_escape::unix::escape(printable(word).into()).into_owned()
}

/// `a, b, c and 4 more`.
pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(most).map(|item| clip(item.as_ref(), 300)).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 object`, `2 objects`.
pub fn count(n: u64, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Takes the object's values out of a message that a webhook or the API server wrote about it.
pub fn redact(message: &str, object: &Value) -> String {
    let mut values = Vec::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        match key.as_str() {
            "apiVersion" | "kind" => {}
            "metadata" => ["labels", "annotations"].iter().for_each(|part| scalars(&value[part], &mut values)),
            _ => scalars(value, &mut values),
        }
    }
    // The longest first, so that one value inside another leaves nothing of the outer one.
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    values.iter().fold(message.to_owned(), |message, value| hide(&message, value))
}

fn scalars(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.values().for_each(|field| scalars(field, found)),
        Value::Array(items) => items.iter().for_each(|item| scalars(item, found)),
        Value::String(text) if !text.is_empty() => {
            let quoted = value.to_string();
            let escaped = &quoted[1..quoted.len() - 1];
            if escaped != text {
                found.push(escaped.to_owned());
            }
            found.push(text.clone());
        }
        Value::Number(number) => found.push(number.to_string()),
        _ => {}
    }
}

/// A short value is hidden only as a whole word, or `1` would be cut out of `v1` and `127.0.0.1`.
fn hide(message: &str, value: &str) -> String {
    const MARK: &str = "<value>";
    if value.len() >= 8 {
        return message.replace(value, MARK);
    }
    let mut hidden = String::new();
    let mut done = 0;
    for (start, _) in message.match_indices(value) {
        let end = start + value.len();
        let (before, after) = (&message[..start], &message[end..]);
        let is_in_word = before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
        let is_in_address = before.strip_suffix('.').is_some_and(|before| before.ends_with(char::is_numeric))
            || after.strip_prefix('.').is_some_and(|after| after.starts_with(char::is_numeric));
        if !is_in_word && !is_in_address {
            hidden += &message[done..start];
            hidden += MARK;
            done = end;
        }
    }
    hidden + &message[done..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn redaction_hides_values_and_keeps_names() {
        let object = json!({"metadata": {"name": "w1", "annotations": {"a": "line\nbreak"}},
                            "spec": {"password": "hunter2", "size": 1, "list": [{"url": "https://u:hunter2@h"}]}});
        assert_eq!(
            redact(r#"w1 at v1: "hunter2", size 1, https://u:hunter2@h, "line\nbreak""#, &object),
            r#"w1 at v1: "<value>", size <value>, <value>, "<value>""#
        );
    }

    #[test]
    fn outside_text_stays_text() {
        assert_eq!(printable("a\x1b[2J\nb"), "a\\u{1b}[2J\\nb");
        assert_eq!(shell_word("a; rm $x"), "'a; rm $x'");
        assert_eq!(clip("ééééé", 8), "éé…");
    }
}
