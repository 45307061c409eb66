//! A kubeconfig's credential plugin. It may ask for a password, so it runs again only once its token has expired.

use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use http::HeaderValue;
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tower::BoxError;

pub(super) struct ExecPlugin {
    config: ExecConfig,
    last: Mutex<Credential>,
}

#[derive(Deserialize)]
struct Answer {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl ExecPlugin {
    pub(super) fn run(config: ExecConfig) -> Result<Self, BoxError> {
        Ok(Self { last: Mutex::new(ask(&config)?), config })
    }

    pub(super) fn identity(&self) -> Option<[Vec<u8>; 2]> {
        let last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        Some([last.client_certificate_data.clone()?.into(), last.client_key_data.clone()?.into()])
    }

    pub(super) fn authorization(&self) -> Result<Option<HeaderValue>, BoxError> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.token.is_some() && last.expiration_timestamp.is_some_and(|end| end < Timestamp::now()) {
            *last = ask(&self.config)?;
        }
        Ok(last.token.as_ref().map(|token| format!("Bearer {token}").try_into()).transpose()?)
    }
}

fn ask(config: &ExecConfig) -> Result<Credential, BoxError> {
    let program = config.command.as_deref().ok_or("its exec plugin has no command")?;
    let interactive =
        config.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let mut spec = json!({"interactive": interactive});
    if config.provide_cluster_info {
        json_patch::merge(&mut spec, &json!({"cluster": config.cluster}));
    }
    let request = json!({"apiVersion": config.api_version, "kind": "ExecCredential", "spec": spec});
    let output = Command::new(program)
        .args(config.args.iter().flatten())
        .envs(config.env.iter().flatten().filter_map(|it| it.get("name").zip(it.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            format!("cannot run {program}: {error}. {}", config.install_hint.as_deref().unwrap_or_default())
        })?;
    if !output.status.success() {
        return Err(format!("{program} failed, with {}", output.status).into());
    }
    // The parser's own error could quote the token.
    let answer =
        serde_json::from_slice(&output.stdout).map_err(|_| format!("{program} printed no ExecCredential"));
    Ok(answer.map(|Answer { status }| status)?)
}
