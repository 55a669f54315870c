//! Signing in and out, and the session's cookie.

use axum::{
    extract::{RawQuery, State},
    http::{Method, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use doorstep_core::admin::{self, SESSION_LENGTH};
use maud::html;

use super::{
    Console, Local, Shared, layout, links,
    visitor::{Fields, Posted},
};
use crate::{input::Body, problem::Result};

pub fn cookie_name(console: &Console) -> String {
    console.local().map_or_else(|| "__Host-doorstep".into(), Local::cookie_name)
}

fn enter(console: &Console, session: &str, seconds: u64, to: &str) -> Response {
    // The path keeps a local cookie out of ordinary requests to other servers on this host.
    let scope = if console.local().is_some() { "Path=/console" } else { "Path=/; Secure" };
    let cookie = format!("{}={session}; {scope}; HttpOnly; SameSite=Lax; Max-Age={seconds}", cookie_name(console));
    ([(header::SET_COOKIE, cookie)], Redirect::to(to)).into_response()
}

pub async fn by_link(State(console): Shared, method: Method, RawQuery(query): RawQuery) -> Response {
    let fields = Fields::parse(query.unwrap_or_default().as_bytes());
    // A HEAD is something looking the link over, and must not spend it.
    let (Some(local), Some(token), Method::GET) = (console.local(), fields.get("token"), method) else {
        return (StatusCode::OK, form(&console, links::HOME, None)).into_response();
    };
    match local.redeem(&console.engine, token) {
        Some(session) => enter(&console, &session, SESSION_LENGTH.as_secs(), links::HOME),
        None => form(&console, links::HOME, Some("That link has been used. The terminal shows a newer one.")),
    }
}

pub async fn by_key(State(console): Shared, body: Body) -> Result<Response> {
    let fields = Fields::parse(&body.0);
    let next = links::within_console(fields.get("next"));
    Ok(match admin::open_session(&console.engine, fields.get("key").unwrap_or_default().trim()).await? {
        Some(session) => enter(&console, &session, SESSION_LENGTH.as_secs(), next),
        None => form(&console, next, Some("That key is unknown or revoked.")),
    })
}

pub async fn sign_out(State(console): Shared, Posted(visitor, _): Posted) -> Response {
    if let Some(local) = console.local() {
        local.end(&visitor.session);
    }
    enter(&console, "", 0, links::SIGN_IN)
}

pub fn form(console: &Console, next: &str, refusal: Option<&str>) -> Response {
    let body = html! {
        h1 { "Sign in" }
        @if let Some(refusal) = refusal { p.notice.bad role="alert" { (refusal) } }
        @if console.local().is_some() {
            p { "Open the link that " code { "doorstep" } " printed in the terminal, or use a key." }
        }
        form.stack method="post" action=(links::SIGN_IN) {
            input type="hidden" name="next" value=(next);
            label { "API key" input type="password" name="key" placeholder="dsk_…" autocomplete="current-password" required autofocus; }
            button.primary { "Sign in" }
        }
        p.quiet { code { "doorstep keys create" } " makes one." }
    };
    (StatusCode::UNAUTHORIZED, layout::bare("Sign in", body)).into_response()
}
