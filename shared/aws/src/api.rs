//! Signed calls to the services of which Doorstep needs one or two operations, which is too little to link an SDK for.

use std::{sync::OnceLock, time::Duration};

use aws_smithy_http_client::Connector;
use aws_smithy_runtime_api::{box_error::BoxError, client::http::HttpConnector};
use aws_smithy_types::{body::SdkBody, byte_stream::ByteStream};
use doorstep_adapters::{Account, AwsConfig, aws_domain};
use doorstep_core::domain::{error::with_causes, text::one_line};
use http::{HeaderMap, Request, header::CONTENT_TYPE};
use serde_json::Value;

use crate::connection::{ATTEMPT_TIMEOUT, connector};

const TRIES: u32 = 3;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{why}")]
pub struct CallError {
    /// The service has said no, and would again.
    pub refused: bool,
    pub why: String,
}

/// It loads and connects nothing until its first call.
pub struct Api {
    account: Account,
    connector: OnceLock<Connector>,
}

impl Api {
    pub fn new(load: AwsConfig) -> Self {
        Self { account: Account::new(load), connector: OnceLock::new() }
    }

    /// For a service that speaks JSON 1.1. The target is such as `TrentService.Decrypt`.
    pub async fn call(&self, service: &str, target: &str, input: Value) -> Result<Value, CallError> {
        self.retrying(service, "/", Some((target, input.to_string()))).await
    }

    /// For a service that speaks REST.
    pub async fn get(&self, service: &str, path: &str) -> Result<Value, CallError> {
        self.retrying(service, path, None).await
    }

    async fn retrying(&self, service: &str, path: &str, post: Option<(&str, String)>) -> Result<Value, CallError> {
        let mut tried = 0;
        loop {
            tried += 1;
            let sent = tokio::time::timeout(ATTEMPT_TIMEOUT, self.send(service, path, post.as_ref())).await;
            let error = match sent.unwrap_or_else(|late| Err(late.into())) {
                Ok((200, answer)) => return Ok(answer),
                Ok((status, answer)) => refusal(status, &answer),
                Err(error) => CallError { refused: false, why: with_causes(&*error) },
            };
            if error.refused || tried == TRIES {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_millis(100) * tried).await;
        }
    }

    async fn send(&self, service: &str, path: &str, post: Option<&(&str, String)>) -> Result<(u16, Value), BoxError> {
        let config = self.account.config().await;
        let region = config.region().ok_or("no AWS region is set")?.as_ref();
        let usual = format!("https://{service}.{region}.{}", aws_domain(region));
        let url = format!("{}{path}", config.endpoint_url().unwrap_or(&usual).trim_end_matches('/'));
        let (method, body, mut headers) =
            (post.map_or("GET", |_| "POST"), post.map_or("", |it| &it.1), HeaderMap::new());
        if let Some((target, _)) = post {
            headers.insert("x-amz-target", target.parse()?);
            headers.insert(CONTENT_TYPE, "application/x-amz-json-1.1".parse()?);
        }
        headers.extend(self.account.signature((method, &url), &headers, body.as_bytes(), service, region).await?);
        let mut request = Request::builder().method(method).uri(url).body(SdkBody::from(body))?;
        *request.headers_mut() = headers;
        let response = self.connector.get_or_init(connector).call(request.try_into()?).await?;
        let (status, body) = (response.status().as_u16(), ByteStream::new(response.into_body()).collect().await?);
        let answer = serde_json::from_slice(&body.to_vec());
        Ok((status, if status == 200 { answer? } else { answer.unwrap_or_default() }))
    }
}

fn refusal(status: u16, answer: &Value) -> CallError {
    let kind = answer["__type"].as_str().and_then(|kind| kind.rsplit('#').next());
    let message = answer["message"].as_str().or(answer["Message"].as_str()).unwrap_or_default();
    let why = format!("{}: {}", kind.map_or(format!("HTTP {status}"), Into::into), one_line(message, 300));
    CallError { refused: status < 500 && status != 429 && kind != Some("ThrottlingException"), why }
}
