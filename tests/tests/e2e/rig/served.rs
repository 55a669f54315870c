//! A running `dev` as its callers see it over HTTP: with a key, with a portal link, or in the console.

use std::{
    io::{Read, Write},
    net::TcpStream,
    ops::Deref,
    time::{Duration, SystemTime},
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Endpoint, Process, System, text, until};

pub struct Served {
    pub dev: Process,
    pub admin: Client,
    system: System,
}

#[derive(Clone)]
pub struct Client {
    host: String,
    /// What every path is under.
    home: String,
    headers: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: String,
    head: String,
}

/// That many seconds ahead or up to one less, as RFC 3339, and a moment by which that has passed.
pub fn from_now(seconds: u64) -> (String, SystemTime) {
    const MONTHS: &str = "JanFebMarAprMayJunJulAugSepOctNovDec";
    let then = SystemTime::now() + Duration::from_secs(seconds);
    let date = httpdate::fmt_http_date(then);
    let [_, day, month, year, clock, _] = Vec::from_iter(date.split(' ')).try_into().unwrap();
    (format!("{year}-{:02}-{day}T{clock}Z", MONTHS.find(month).unwrap() / 3 + 1), then)
}

impl Deref for Served {
    type Target = System;

    fn deref(&self) -> &System {
        &self.system
    }
}

impl Served {
    pub fn start() -> Self {
        Self::on(System::stopped())
    }

    pub fn on(system: System) -> Self {
        let (dev, key) = (system.dev(), text(&system.operator.one("keys create --admin")["key"]));
        Self { admin: Client::at(&dev.url()).bearing(&key), dev, system }
    }

    pub fn acting_for(mut self, tenant: &str) -> Self {
        (self.system.cli, self.system.tenant) = (self.operator.with(&format!("--tenant {tenant}")), tenant.into());
        self
    }

    /// Its tenant is the Svix application `acme-uid`, with the endpoint `shop-uid`. Answers that endpoint's id.
    pub fn svix(endpoint: &Endpoint) -> (Self, String) {
        let served = Self::start();
        let app = text(&served.admin.post("/api/v1/app", json!({"name": "Acme", "uid": "acme-uid"})).is(201)["id"]);
        let served = served.acting_for(&app);
        let shop = json!({"url": endpoint.url("/shop"), "uid": "shop-uid"});
        let id = text(&served.admin.post(&served.app("/endpoint"), shop).is(201)["id"]);
        (served, id)
    }

    /// A path under the tenant's Svix application.
    pub fn app(&self, path: &str) -> String {
        format!("/api/v1/app/{}{path}", self.tenant)
    }

    /// Sends a Svix message whose `eventId` and text are `name`, and answers its one delivery once that was tried.
    #[track_caller]
    pub fn send_as_svix(&self, name: &str) -> String {
        let message = json!({"eventType": "order.paid", "eventId": name, "payload": {"text": name}});
        let id = text(&self.admin.post(&self.app("/msg"), message).is(202)["id"]);
        let delivery = text(&self.await_list(&format!("deliveries list --message-id {id}"), 1)[0]["id"]);
        self.await_tried(&delivery);
        delivery
    }

    /// Publishes to the channel a message whose id and text are `name`, with `keys` laid over it.
    #[track_caller]
    pub fn send(&self, name: &str, channel: &str, keys: Value) -> String {
        let mut message = json!({"tenant": self.tenant, "id": name, "channel": channel, "activity": {"text": name}});
        message.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        text(&self.admin.post("/v1/messages", message).is(202)["deliveries"][0])
    }

    /// Waits until an attempt's outcome is recorded.
    #[track_caller]
    pub fn await_tried(&self, id: &str) -> Value {
        self.await_delivery(id, "tried", |shown| shown["status"] == "sent" || shown["last_error"].is_string())
    }

    /// Waits for every job, and then for a later message, `marker`, to be sent.
    #[track_caller]
    pub fn settle(&self, channel: &str) {
        let finished = |jobs: &Vec<Value>| jobs.iter().all(|job| job["finished"] == true);
        until("the jobs to finish", || self.operator.json("jobs list"), finished);
        self.await_status(&self.send("marker", channel, json!({})), "sent");
    }

    /// A client with a new key of all tenants.
    pub fn key(&self, options: &str) -> Client {
        Client::at(&self.dev.url()).bearing(&text(&self.operator.one(&format!("keys create {options}"))["key"]))
    }

    pub fn tenants_key(&self) -> Client {
        Client::at(&self.dev.url()).bearing(&text(&self.cli.one("keys create")["key"]))
    }

    #[track_caller]
    pub fn portal(&self) -> Client {
        self.admin.portal(&self.tenant, json!({}))
    }
}

impl Client {
    pub fn at(url: &str) -> Self {
        let rest = url.trim_start_matches("http://");
        let (host, home) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Self { host: host.into(), home: home.into(), headers: String::new() }
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self.clone() }
    }

    pub fn bearing(&self, key: &str) -> Self {
        self.with("authorization", &format!("Bearer {key}"))
    }

    /// Whoever opens a portal link that this client asks for.
    #[track_caller]
    pub fn portal(&self, tenant: &str, terms: Value) -> Self {
        Self::at(&text(&self.post(&format!("/v1/tenants/{tenant}/portal"), terms).is(200)["url"]))
    }

    pub fn call(&self, method: &str, path: &str, body: impl ToString) -> Answer {
        let (Self { host, home, headers }, body) = (self, body.to_string());
        let (mut stream, mut answer) = (TcpStream::connect(host).unwrap(), String::new());
        let head = format!("{method} {home}{path} HTTP/1.0\r\nhost: {host}\r\n{headers}content-length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path, "")
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Answer {
        self.call("POST", path, body)
    }

    /// Sends a form as a browser would. Answers the page that it leads to, and the client with any cookies that it set.
    pub fn browse(&self, path: &str, fields: &[(&str, &str)]) -> (Answer, Self) {
        let encoded = reqwest::Url::parse_with_params("form:", fields).unwrap();
        let form = self.with("content-type", "application/x-www-form-urlencoded");
        let answer = form.post(path, encoded.query().unwrap_or_default());
        let cookies = Vec::from_iter(answer.headers("set-cookie").filter_map(|cookie| cookie.split(';').next()));
        let next = if cookies.is_empty() { self.clone() } else { self.with("cookie", &cookies.join("; ")) };
        // A sign-in on this machine puts a password in its redirect, which a browser then sends to that port alone.
        let location = answer.headers("location").next().unwrap_or_default();
        if let Some((credentials, _)) = location.strip_prefix("//").and_then(|rest| rest.split_once('@')) {
            let basic = format!("Basic {}", STANDARD.encode(credentials));
            return (answer, next.with("authorization", &basic));
        }
        let to = answer.headers("location").next().and_then(|to| to.strip_prefix(&self.home)?.split('#').next());
        (to.map(|to| next.get(to)).unwrap_or(answer), next)
    }

    pub fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        self.browse(path, fields).0
    }
}

impl Answer {
    fn headers(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.head.lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// It must have that status. Answers its JSON, or null for a page.
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:.600}", self.body);
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}
