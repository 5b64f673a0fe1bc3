//! Reads one kubeconfig file as leniently as kubectl does. No error quotes the file, which holds credentials.

use std::path::Path;

use kube::config::Kubeconfig;
use serde_json::{Map, Value};
use serde_saphyr::DuplicateKeyPolicy;

/// Fields whose relative paths start at the kubeconfig's folder.
const PATH_FIELDS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is not valid YAML in UTF-8 or UTF-16{0}")]
    NotYaml(String),
    #[error("it is YAML, but not a kubeconfig. To find the mistake, run kubectl config view on it")]
    NotKubeconfig,
}

/// One for each YAML document in the file.
pub fn read(path: &Path) -> Result<Vec<Kubeconfig>, ReadError> {
    let folder = std::path::absolute(path)?.with_file_name("");
    documents(&std::fs::read(path)?)?.into_iter().map(|document| interpret(document, &folder)).collect()
}

/// The documents as they are written.
pub fn documents(mut bytes: &[u8]) -> Result<Vec<Value>, ReadError> {
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false };
    serde_saphyr::read_with_options(&mut bytes, options).collect::<Result<_, _>>().map_err(|error| {
        let place = error.location().map(|place| format!(" (line {}, column {})", place.line(), place.column()));
        ReadError::NotYaml(place.unwrap_or_default())
    })
}

fn interpret(mut document: Value, folder: &Path) -> Result<Kubeconfig, ReadError> {
    normalize(&mut document, folder);
    // One context that names no cluster must not spoil the others.
    for entry in document.get_mut("contexts").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(Value::Object(context)) = entry.get_mut("context") {
            context.entry("cluster").or_insert("".into());
        }
    }
    serde_json::from_value(document).map_err(|_| ReadError::NotKubeconfig)
}

fn normalize(value: &mut Value, folder: &Path) {
    match value {
        Value::Object(fields) => normalize_fields(fields, folder),
        Value::Array(items) => items.iter_mut().for_each(|item| normalize(item, folder)),
        // No field of a kubeconfig is a number.
        Value::Number(number) => *value = number.to_string().into(),
        _ => {}
    }
}

fn normalize_fields(fields: &mut Map<String, Value>, folder: &Path) {
    // Go cannot tell an empty value from a missing one.
    fields.retain(|key, value| key == "name" || !(value.is_null() || value == ""));
    for (key, value) in fields {
        match value {
            // Other programs' data. An exec plugin may be handed some of it.
            _ if key == "extensions" => {}
            Value::String(text) if key.ends_with("-data") => text.retain(|c| !c.is_ascii_whitespace()),
            Value::String(text) if PATH_FIELDS.contains(&&**key) || (key == "command" && text.contains('/')) => {
                *text = folder.join(&*text).to_string_lossy().into_owned();
            }
            _ => normalize(value, folder),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(bytes: &[u8]) -> Result<Value, ReadError> {
        Ok(json!(interpret(documents(bytes)?.remove(0), Path::new("/home/.kube"))?))
    }

    #[test]
    fn a_user_is_read_as_kubectl_reads_it() {
        for (written, meant) in [
            ("{token: '', tokenFile: '', client-key: '', username: null}", json!({})),
            ("{token: a, token: b}", json!({"token": "b"})),
            ("{password: 1234}", json!({"password": "1234"})),
            (r#"{client-key-data: "YWJj\r\nZGVm\n"}"#, json!({"client-key-data": "YWJjZGVm"})),
            ("{tokenFile: t, client-key: /k}", json!({"tokenFile": "/home/.kube/t", "client-key": "/k"})),
            (
                "{exec: {command: aws, args: [''], env: null, interactiveMode: ''}}",
                json!({"exec": {"command": "aws", "args": [""], "provideClusterInfo": false}}),
            ),
            (
                "{exec: {command: bin/login, provideClusterInfo: null}}",
                json!({"exec": {"command": "/home/.kube/bin/login", "provideClusterInfo": false}}),
            ),
        ] {
            let read = parse(format!("users: [{{name: u, user: {written}}}]").as_bytes()).unwrap();
            assert_eq!(read["users"][0]["user"], meant, "{written}");
        }
    }

    #[test]
    fn an_empty_current_context_is_none_and_an_unfinished_context_is_harmless() {
        let read = parse(b"current-context: ''\ncontexts: [{name: a, context: {namespace: b}}]").unwrap();
        assert_eq!((read.get("current-context"), &read["contexts"][0]["name"]), (None, &json!("a")));
    }

    #[test]
    fn a_file_that_powershell_saved_is_read() {
        let bytes: Vec<u8> = "\u{feff}current-context: é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(parse(&bytes).unwrap()["current-context"], "é");
    }

    #[test]
    fn an_error_quotes_nothing() {
        for broken in ["users: hunter2", "users: [{user: {token: hunter2, [", "token: *hunter2", "hunter2"] {
            assert!(!parse(broken.as_bytes()).unwrap_err().to_string().contains("hunter2"), "{broken}");
        }
    }
}
