//! The few AWS calls that the tests make as a producer or as the AWS console would. They go to LocalStack as plain
//! HTTP, so no profile or credential of the caller's can lead them anywhere else.

use std::sync::LazyLock;

use reqwest::{Client, RequestBuilder, Url, header::HeaderMap};
use serde_json::{Value, json};

use super::{block_on, until};

pub struct Aws {
    pub endpoint: String,
    client: Client,
}

impl Aws {
    pub fn get() -> &'static Self {
        static AWS: LazyLock<Aws> = LazyLock::new(|| {
            let endpoint = std::env::var("AWS_ENDPOINT_URL").expect("AWS_ENDPOINT_URL: run `make test-localstack`");
            let url = Url::parse(&endpoint).unwrap();
            assert!(matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")), "{url} is not on loopback");
            #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
            rustls::crypto::ring::default_provider().install_default().ok();
            Aws { endpoint, client: Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap() }
        });
        &AWS
    }

    pub fn arn(service: &str, name: &str) -> String {
        format!("arn:aws:{service}:us-east-1:000000000000:{name}")
    }

    /// LocalStack reads the service and the region from the signature's scope, and does not check the signature.
    fn send(&self, service: &str, request: RequestBuilder) -> (HeaderMap, String) {
        let scope = format!("test/20260101/us-east-1/{service}/aws4_request");
        let signature = format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
        block_on(async {
            let response = request
                .header("authorization", signature)
                .header("x-amz-date", "20260101T000000Z")
                .send()
                .await
                .unwrap();
            let (status, headers, body) = (response.status(), response.headers().clone(), response.text().await);
            assert!(status.is_success(), "{service} answered {status}: {body:?}");
            (headers, body.unwrap())
        })
    }

    fn call(&self, service: &str, target: &str, protocol: &str, input: Value) -> Value {
        let request = self.client.post(&self.endpoint).header("x-amz-target", target).body(input.to_string());
        let (_, body) =
            self.send(service, request.header("content-type", format!("application/x-amz-json-{protocol}")));
        if body.is_empty() { Value::Null } else { serde_json::from_str(&body).unwrap() }
    }

    pub fn sqs(&self, action: &str, input: Value) -> Value {
        self.call("sqs", &format!("AmazonSQS.{action}"), "1.0", input)
    }

    pub fn dynamodb(&self, action: &str, input: Value) -> Value {
        self.call("dynamodb", &format!("DynamoDB_20120810.{action}"), "1.0", input)
    }

    pub fn events(&self, action: &str, input: Value) -> Value {
        self.call("events", &format!("AWSEvents.{action}"), "1.1", input)
    }

    pub fn sns(&self, action: &str, parameters: &[(&str, &str)]) -> String {
        self.query("sns", "2010-03-31", action, parameters)
    }

    /// What LocalStack has kept in place of sending it.
    pub fn emails(&self) -> Value {
        serde_json::from_str(&self.send("ses", self.client.get(format!("{}/_aws/ses", self.endpoint))).1).unwrap()
    }

    /// Answers XML.
    pub fn query(&self, service: &str, version: &str, action: &str, parameters: &[(&str, &str)]) -> String {
        let mut form = Url::parse(&self.endpoint).unwrap();
        form.query_pairs_mut().extend_pairs([("Action", action), ("Version", version)]).extend_pairs(parameters);
        let request = self.client.post(&self.endpoint).header("content-type", "application/x-www-form-urlencoded");
        self.send(service, request.body(form.query().unwrap().to_string())).1
    }

    /// The function's answer, or its error.
    pub fn invoke(&self, function: &str, event: Value) -> Result<Value, Value> {
        let url = format!("{}/2015-03-31/functions/{function}/invocations", self.endpoint);
        let (headers, body) = self.send("lambda", self.client.post(url).body(event.to_string()));
        let answer = serde_json::from_str(&body).unwrap();
        if headers.contains_key("x-amz-function-error") { Err(answer) } else { Ok(answer) }
    }

    /// Answers its URL.
    pub fn create_queue(&self, name: &str) -> String {
        super::text(&self.sqs("CreateQueue", json!({"QueueName": name}))["QueueUrl"])
    }

    /// Takes messages off a queue until there are that many, and answers their bodies.
    #[track_caller]
    pub fn await_messages(&self, queue_url: &str, at_least: usize) -> Vec<Value> {
        let mut bodies = Vec::new();
        let receive = || {
            let input = json!({"QueueUrl": queue_url, "MaxNumberOfMessages": 10, "VisibilityTimeout": 3600});
            let received = self.sqs("ReceiveMessage", input);
            let messages = received["Messages"].as_array().into_iter().flatten();
            bodies.extend(messages.map(|message| serde_json::from_str(message["Body"].as_str().unwrap()).unwrap()));
            bodies.clone()
        };
        until(&format!("{at_least} messages on {queue_url}"), receive, |bodies: &Vec<Value>| bodies.len() >= at_least)
    }
}
