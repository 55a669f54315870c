//! Signing in to the console, and what keeps other pages and other tenants out of it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use base64::{Engine as _, engine::general_purpose::STANDARD};
use doorstep_core::{
    admin::keys::{self, SESSION_LENGTH},
    domain::time::Time,
    store::ports::Clock,
};
use doorstep_web::{Hosting, Local};
use serde_json::json;

use crate::site::{Answer, Client, HOST, Site, items, text};

fn path_of(link: &str) -> &str {
    link.strip_prefix(&format!("http://{HOST}")).unwrap()
}

fn local(site: &Site, announce: impl Fn(&str) + Send + Sync + 'static) -> (Client, String) {
    let local = Local::new(&site.instance, HOST.parse().unwrap(), "test".into(), "operator".into(), None, announce);
    let link = path_of(&local.link()).to_string();
    (Client::new(site.instance.clone(), Hosting::Local(local)), link)
}

fn with_password(browser: &Client, password: &str) -> Client {
    browser.with("authorization", &format!("Basic {}", STANDARD.encode(format!("doorstep:{password}"))))
}

/// The password and the path that a local sign-in leads to.
fn handed(entered: &Answer) -> (&str, &str) {
    let to = entered.header("location").strip_prefix("//doorstep:").unwrap();
    to.split_once(&format!("@{HOST}")).unwrap()
}

/// With the cookie and the password of a local sign-in.
fn holding(browser: &Client, entered: &Answer) -> Client {
    with_password(&browser.keeping(entered), handed(entered).0)
}

#[tokio::test]
async fn a_local_cookie_is_no_session_without_its_password() {
    let site = Site::start().await;
    let (browser, link) = local(&site, |_| {});
    let by_key = browser.post("/console/sign-in", format!("key={}", site.key(None, false).await)).await;
    let by_link = browser.get(&link).await;
    for (entered, other) in [(&by_key, &by_link), (&by_link, &by_key)] {
        let ((password, enter), operator) = (handed(entered), holding(&browser, entered));
        assert!(password.len() == 32 && !entered.header("set-cookie").contains(password));
        let (cookie, form) = (browser.keeping(entered), format!("action=pause&{}", operator.form_token().await));
        assert!(cookie.get(enter).await.header("www-authenticate").starts_with("Basic"));
        let halves =
            [with_password(&cookie, ""), with_password(&cookie, handed(other).0), with_password(&browser, password)];
        for half in halves.iter().chain([&cookie]) {
            half.get(enter).await.shows(401, "Sign in");
            let page = half.get("/console/channels").await;
            page.shows(401, "Sign in");
            assert!(!page.headers.contains_key("www-authenticate"), "a browser would ask for a password");
            half.post("/console/channels/default/orders", &form).await.shows(401, "Sign in");
            half.get("/v1/channels").await.expect(401);
            half.post("/console/sign-out", "").await;
        }
        assert_eq!(operator.get(enter).await.header("location"), format!("//{HOST}/console"));
        operator.get("/console").await.shows(200, "Overview");
    }
}

#[tokio::test]
async fn a_link_signs_in_once_and_the_next_is_announced() {
    let (site, announced) = (Site::start().await, Arc::new(Mutex::new(String::new())));
    let terminal = announced.clone();
    let (browser, link) = local(&site, move |next| *terminal.lock().unwrap() = next.into());
    browser.get("/console").await.shows(401, "Sign in");
    browser.get("/console/sign-in?token=guess").await.shows(401, "Sign in");
    browser.keeping(&browser.call("HEAD", &link, "").await).get("/console/").await.shows(401, "Sign in");
    let entered = browser.get(&link).await;
    assert!(entered.header("set-cookie").contains("HttpOnly; SameSite=Lax"));
    let operator = holding(&browser, &entered);
    operator.get("/console").await.shows(200, "Overview");
    browser.get(&link).await.shows(401, "has been used");

    let next = announced.lock().unwrap().clone();
    let second = holding(&browser, &browser.get(path_of(&next)).await);
    assert_eq!(operator.post("/console/sign-out", operator.form_token().await).await.status, 303);
    operator.get("/console/").await.shows(401, "Sign in");
    second.get("/console").await.shows(200, "Overview");
}

#[tokio::test]
async fn the_local_console_answers_under_no_name_that_could_be_rebound() {
    let site = Site::start().await;
    let (browser, link) = local(&site, |_| {});
    browser.with("host", "rebound.test:4100").get(&link).await.shows(403, "localhost");
    let operator = holding(&browser, &browser.get(&link).await);
    for host in ["rebound.test:4100", "127.0.0.1.rebound.test", "localhost.rebound.test:4100", ""] {
        operator.with("host", host).get("/console").await.shows(403, "localhost");
    }
    for host in ["localhost:4100", "[::1]:4100", "127.0.0.1:8080"] {
        operator.with("host", host).get("/console").await.shows(200, "Overview");
    }
}

#[tokio::test]
async fn every_form_needs_its_sessions_token_its_own_origin_and_a_key_that_may_write() {
    let site = Site::start().await;
    let acme = site.tenant("acme").await;
    let dead = site.dead_letters(&acme, 1).await.remove(0);
    let session = async |tenant, read_only| site.anonymous().signed_in(&site.key(Some(tenant), read_only).await).await;
    let (owner, reader, other) =
        (session("acme", false).await, session("acme", true).await, session("other", false).await);
    let forms = [
        ("/console/dead-letters/selected", format!("action=replay&id={dead}")),
        ("/console/dead-letters/selected", format!("action=discard&confirmed=yes&id={dead}")),
        ("/console/dead-letters/all/replay", "tenant=acme".into()),
        ("/console/dead-letters/all/discard", "tenant=acme".into()),
        ("/console/dead-letters/selected", format!("action=reschedule&deliver_at=2h&id={dead}")),
        ("/console/deliveries/all/recover", "tenant=acme&channel=orders&since=1h".into()),
        ("/console/channels/acme/orders", "action=pause".into()),
        ("/console/channels/acme/orders", "action=resume".into()),
        ("/console/channels/acme/orders", "action=test".into()),
    ];
    for (path, fields) in &forms {
        let from = async |client: &Client| format!("{fields}&{}", client.form_token().await);
        site.anonymous().post(path, from(&owner).await).await.shows(401, "Sign in");
        owner.post(path, fields).await.shows(403, "not from this session");
        owner.post(path, from(&other).await).await.shows(403, "not from this session");
        for (name, value) in [("sec-fetch-site", "same-site"), ("origin", "http://127.0.0.1:9999"), ("origin", "null")]
        {
            owner.with(name, value).post(path, from(&owner).await).await.shows(403, "another site");
        }
        reader.post(path, from(&reader).await).await.shows(403, "read-only");
        other.post(path, from(&other).await).await.shows(404, "Not Found");
    }
    assert_eq!(items(&acme.get("/v1/dead-letters").await.expect(200))[0]["replays"], 0);
    assert_eq!(site.bodies().len(), 1);
    let own_page = owner.with("origin", &format!("http://{HOST}"));
    assert_eq!(own_page.post(forms[1].0, format!("{}&{}", forms[1].1, owner.form_token().await)).await.status, 303);
    assert!(items(&acme.get("/v1/dead-letters").await.expect(200)).is_empty());
}

#[tokio::test]
async fn a_tenants_session_sees_no_page_of_another() {
    let site = Site::start().await;
    let acme = site.tenant("acme").await;
    let dead = site.dead_letters(&acme, 1).await.remove(0);
    let job =
        text(&acme.post("/v1/dead-letters/replay", json!({"filter": {"channel": "none"}})).await.expect(202)["id"]);
    let session = async |tenant| site.anonymous().signed_in(&site.key(Some(tenant), false).await).await;
    let (owner, other) = (session("acme").await, session("other").await);
    let named = [
        format!("deliveries/{dead}"),
        format!("deliveries/{dead}/activity"),
        format!("jobs/{job}"),
        "channels/acme/orders".into(),
        "deliveries?tenant=acme".into(),
        "dead-letters?tenant=acme".into(),
        "dead-letters/all/replay?tenant=acme".into(),
    ];
    for path in named.map(|path| format!("/console/{path}")) {
        assert_eq!(owner.get(&path).await.status, 200, "{path}");
        other.get(&path).await.shows(404, "Not Found");
        site.anonymous().get(&path).await.shows(401, "Sign in");
    }
    for path in ["/console", "/console/deliveries", "/console/dead-letters", "/console/channels"] {
        owner.get(path).await.shows(200, "orders");
        let page = other.get(path).await;
        assert!(page.status == 200 && !page.text.contains("orders") && !page.text.contains("Queues"), "{page:?}");
    }
}

struct Ahead(Arc<dyn Clock>, Duration);

#[async_trait]
impl Clock for Ahead {
    fn now(&self) -> Time {
        self.0.now() + self.1
    }

    async fn sleep(&self, span: Duration) {
        self.0.sleep(span).await;
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        self.0.fill_random(bytes);
    }

    fn holder(&self) -> Option<&str> {
        self.0.holder()
    }
}

#[tokio::test]
async fn a_keys_session_works_on_any_instance_until_it_ends_or_the_key_is_revoked() {
    let site = Site::start().await;
    let key = site.key(None, false).await;
    let sign_in = async |fields: String| site.anonymous().post("/console/sign-in", fields).await;
    site.anonymous()
        .get(sign_in("key=dsk_wrong".into()).await.header("location"))
        .await
        .shows(401, "unknown or revoked");
    assert_eq!(sign_in(format!("key={key}&next=//elsewhere.test/")).await.header("location"), "/console");
    let entered = sign_in(format!("key={key}&next=%2Fconsole%2Fchannels%3Fsearch%3Da")).await;
    assert_eq!(entered.header("location"), "/console/channels?search=a");
    let cookie = entered.header("set-cookie");
    assert!(cookie.contains("; Secure") && !cookie.contains(key.rsplit('_').next().unwrap()), "{cookie}");

    let elsewhere = site.instance(|_| {}).keeping(&entered);
    elsewhere.get("/console").await.shows(200, "Overview");
    let later = site.instance(|ports| ports.clock = Arc::new(Ahead(ports.clock.clone(), SESSION_LENGTH)));
    later.keeping(&entered).get("/console").await.shows(401, "Sign in");
    let mut parts: Vec<_> = cookie.split(';').next().unwrap().split('.').collect();
    parts[2] = "9999999999999";
    elsewhere.with("cookie", &parts.join(".")).get("/console").await.shows(401, "Sign in");

    let again = sign_in(format!("key={key}")).await;
    assert_eq!(site.anonymous().keeping(&again).post("/console/sign-out", "").await.status, 303);
    site.instance(|_| {}).keeping(&again).get("/console").await.shows(401, "Sign in");
    elsewhere.get("/console").await.shows(200, "Overview");

    keys::revoke(&site.cli, &site.instance, &key).await.unwrap();
    elsewhere.get("/console").await.shows(401, "Sign in");
}
