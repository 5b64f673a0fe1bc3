//! Runs a kubeconfig's exec plugin.

use std::io::IsTerminal;
use std::process::{Command, ExitStatus, Stdio};

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use crate::model::text;

pub struct IssuedCredentials {
    pub token: Option<String>,
    /// As PEM.
    pub certificate_and_key: Option<(String, String)>,
    pub expires: Option<Timestamp>,
}

/// Why a plugin failed. No message quotes its arguments, environment or standard output, which may hold a token.
#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    #[error("cannot be started: {cause}{hint}")]
    NotStarted { cause: std::io::Error, hint: String },
    #[error("has interactiveMode Always, but standard input is not a terminal")]
    NoTerminal,
    #[error("failed with {status}{said}")]
    Failed { status: ExitStatus, said: String },
    #[error("printed no valid credential")]
    NoCredential,
}

/// Blocks for as long as the plugin runs, which may be a whole login in a browser.
pub fn run(plugin: &ExecConfig) -> Result<IssuedCredentials, ExecError> {
    let may_ask = plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    // Standard input that is no terminal may be a release, which the plugin must not consume.
    let is_interactive = may_ask && std::io::stdin().is_terminal();
    if !is_interactive && plugin.interactive_mode == Some(ExecInteractiveMode::Always) {
        return Err(ExecError::NoTerminal);
    }
    let mut info =
        json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if let Some(cluster) = &plugin.cluster {
        info["spec"]["cluster"] = json!(cluster);
    }
    let variables = (plugin.env.iter().flatten())
        .filter_map(|variable| Some((variable.get("name")?, variable.get("value").map_or("", String::as_str))));
    let output = Command::new(plugin.command.as_deref().unwrap_or_default())
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(if may_ask { Stdio::inherit() } else { Stdio::piped() })
        .output()
        .map_err(|cause| ExecError::NotStarted {
            cause,
            hint: addendum(plugin.install_hint.as_deref().unwrap_or("")),
        })?;
    if !output.status.success() {
        return Err(ExecError::Failed {
            status: output.status,
            said: addendum(&String::from_utf8_lossy(&output.stderr)),
        });
    }
    parse(&output.stdout).ok_or(ExecError::NoCredential)
}

fn addendum(said: &str) -> String {
    let words: Vec<_> = said.split_whitespace().collect();
    if words.is_empty() { String::new() } else { format!(": {}", text::clip(&words.join(" "), 300)) }
}

fn parse(stdout: &[u8]) -> Option<IssuedCredentials> {
    #[derive(Deserialize)]
    struct ExecCredential {
        status: ExecStatus,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ExecStatus {
        token: Option<String>,
        client_certificate_data: Option<String>,
        client_key_data: Option<String>,
        expiration_timestamp: Option<Timestamp>,
    }
    let ExecCredential { status } = serde_saphyr::from_slice(stdout).ok()?;
    let given = |field: Option<String>| field.filter(|text| !text.is_empty());
    let issued = IssuedCredentials {
        token: given(status.token),
        certificate_and_key: given(status.client_certificate_data).zip(given(status.client_key_data)),
        expires: status.expiration_timestamp,
    };
    (issued.token.is_some() || issued.certificate_and_key.is_some()).then_some(issued)
}
